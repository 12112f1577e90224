// Notes when any code in this process makes certain calls of the C and C++ libraries. So an
// executor learns with no system call that a function has left its process as it was.
#pragma once

#include <atomic>
#include <ctime>
#include <mutex>
#include <vector>

namespace sakia::impl {

struct WatchedCalls {
  /// Set by a call that changes the working folder, the umask, a timer or the signal mask.
  std::atomic<bool> changed_process{false};
  /// Set by a use of `std::random_device`, /dev/urandom or /dev/random.
  std::atomic<bool> used_random_device{false};
  /// Set by `getrandom`, `getentropy` and `arc4random`.
  std::atomic<bool> drew_random_bytes{false};
  /// False where the system forbids watching. Nothing here is set then.
  bool is_watching = false;

  std::mutex timers_mutex;
  std::vector<timer_t>* timers = nullptr;  ///< Made by `timer_create`, and not deleted.
};

extern constinit WatchedCalls watched_calls;

/// Starts the watch, for the life of the process. Further calls do nothing.
void watch_calls();

}  // namespace sakia::impl
