#pragma once

#include "net/loop.hpp"

#include <functional>
#include <future>
#include <utility>

namespace sakia::impl {

/// Runs `action` as a job of the loop, from another thread. Waits for it, and throws what it does.
inline void run_on(Loop& loop, std::function<void()> action) {
  struct Awaited final : Loop::Job {
    // The task is moved out, since its owner may be gone as soon as it is done.
    void run() override { std::exchange(task, {})(); }
    std::packaged_task<void()> task;
  } job;
  job.task = std::packaged_task<void()>{std::move(action)};
  std::future<void> done = job.task.get_future();
  loop.post(job);
  done.get();
}

}  // namespace sakia::impl
