#pragma once

#include <sakia/time.hpp>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Threads that run jobs, each at its time, oldest first. Jobs must not throw. Thread-safe.
class Workers {
 public:
  using Job = std::function<void()>;
  using JobId = std::pair<std::chrono::steady_clock::time_point, std::uint64_t>;

  Workers(const char* name, int threads);
  ~Workers() { stop(); }

  JobId post(Job job, Duration delay = {});
  /// Does nothing if it has begun.
  void cancel(JobId job);
  /// Runs all jobs now, those that they post too, and ends the threads. Later ones never run.
  void stop();

 private:
  void run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<JobId, Job> jobs_;
  std::uint64_t count_ = 0;
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace sakia::impl
