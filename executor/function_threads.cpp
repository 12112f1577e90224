#include "executor/function_threads.hpp"

#include "core/threads.hpp"

#include <utility>

namespace sakia::impl {

void FunctionThreads::run(std::function<void()> job) {
  const std::lock_guard lock{mutex_};
  if (free_ == 0) {
    start_thread([this] { serve(); }).detach();
  } else {
    --free_;
  }
  jobs_.push_back(std::move(job));
  has_job_.notify_one();
}

void FunctionThreads::serve() {
  for (std::unique_lock lock{mutex_};; ++free_) {
    has_job_.wait(lock, [this] { return !jobs_.empty(); });
    const std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    lock.lock();
  }
}

}  // namespace sakia::impl
