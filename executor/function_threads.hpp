#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>

namespace sakia::impl {

/// The threads of functions that have a `concurrency` above 1 and no event loop. One starts
/// whenever none is free. They last as long as the process, and so must this.
class FunctionThreads {
 public:
  /// Throws `Error` if no thread starts. `job` must not throw.
  void run(std::function<void()> job);

 private:
  [[noreturn]] void serve();

  std::mutex mutex_;
  std::condition_variable has_job_;
  std::deque<std::function<void()>> jobs_;
  std::size_t free_ = 0;  ///< Threads that wait, less `jobs_`.
};

}  // namespace sakia::impl
