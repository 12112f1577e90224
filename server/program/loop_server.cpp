#include "server/program/loop_server.hpp"

namespace sakia::impl {

void await_on(Loop& loop, std::function<void()> action) {
  struct Errand final : Loop::Job {
    // The task is moved out, since its owner may be gone as soon as it is done.
    void run() override { std::exchange(task, {})(); }
    std::packaged_task<void()> task;
  } errand;
  errand.task = std::packaged_task<void()>{std::move(action)};
  std::future<void> done = errand.task.get_future();
  loop.post(errand);
  done.get();
}

}  // namespace sakia::impl
