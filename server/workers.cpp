#include "server/workers.hpp"

#include "core/threads.hpp"

#include <pthread.h>

namespace sakia::impl {

Workers::Workers(const char* name, int threads) {
  try {
    for (int i = 0; i < threads; ++i) {
      threads_.push_back(start_thread([this] { run(); }));
      ::pthread_setname_np(threads_.back().native_handle(), name);
    }
  } catch (...) {
    stop();
    throw;
  }
}

Workers::JobId Workers::post(Job job, Duration delay) {
  std::unique_lock lock{mutex_};
  const JobId id{std::chrono::steady_clock::now() + delay, ++count_};
  const auto place = jobs_.emplace(id, std::move(job)).first;
  const bool is_first = place == jobs_.begin();
  lock.unlock();
  if (is_first) changed_.notify_one();
  return id;
}

void Workers::cancel(JobId job) {
  std::unique_lock lock{mutex_};
  const auto cancelled = jobs_.extract(job);
  lock.unlock();  // Its destructor may post.
}

void Workers::stop() {
  {
    const std::lock_guard lock{mutex_};
    is_stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
}

void Workers::run() {
  std::unique_lock lock{mutex_};
  while (!is_stopping_ || !jobs_.empty()) {
    if (jobs_.empty()) {
      changed_.wait(lock);
    } else if (const auto due = jobs_.begin()->first.first;
               !is_stopping_ && due > std::chrono::steady_clock::now()) {
      changed_.wait_until(lock, due);
    } else {
      Job job = std::move(jobs_.extract(jobs_.begin()).mapped());
      if (!jobs_.empty()) changed_.notify_one();
      lock.unlock();
      std::exchange(job, {})();
      lock.lock();
    }
  }
}

}  // namespace sakia::impl
