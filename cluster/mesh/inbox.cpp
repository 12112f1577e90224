#include "cluster/mesh/inbox.hpp"

#include <future>
#include <utility>

namespace sakia::impl {

void Inbox::post(std::function<void()> action) {
  const std::lock_guard lock{mutex_};  // Also keeps `close`, and so the loop's end, waiting.
  if (is_closed_) return;
  actions_.push_back(std::move(action));
  if (while_posted_) return;
  while_posted_ = shared_from_this();
  loop_.post(*this);
}

void Inbox::close() {
  std::unique_lock lock{mutex_};
  is_closed_ = true;
  const auto dropped = std::exchange(actions_, {});
  lock.unlock();
}

void Inbox::run() {
  std::unique_lock lock{mutex_};
  const auto self = std::exchange(while_posted_, nullptr);
  auto actions = std::exchange(actions_, {});
  lock.unlock();
  for (auto& action : actions) std::exchange(action, nullptr)();
}

void run_on(Loop& loop, std::function<void()> action) {
  struct Awaited final : Loop::Job {
    void run() override { std::exchange(task, {})(); }
    std::packaged_task<void()> task;
  } job;
  job.task = std::packaged_task<void()>{std::move(action)};
  std::future<void> done = job.task.get_future();
  loop.post(job);
  done.get();
}

}  // namespace sakia::impl
