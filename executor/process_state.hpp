#pragma once

#include "core/fd.hpp"
#include "executor/watched_calls.hpp"

#include <sys/types.h>

#include <csignal>
#include <vector>

namespace sakia::impl {

/// The working folder, umask, timers and signal mask with which each attempt begins: those that
/// the process has when this is made. Only the thread that made it may use it.
class ProcessState {
 public:
  /// Throws `Error`.
  ProcessState();

  /// Undoes any changes since, and returns whether there may have been some. Throws `Error`.
  bool restore() {
    if (watched_calls.is_watching && !watched_calls.changed_process) return false;
    undo_changes();
    return true;
  }

 private:
  void undo_changes();

  Fd folder_;
  mode_t umask_ = 0;
  sigset_t mask_{};
  std::vector<int> idle_timers_;  ///< Those of `setitimer` that the initialiser has not set.
};

/// The timers of `setitimer`, and so of `alarm`, that are not running.
std::vector<int> idle_interval_timers();

}  // namespace sakia::impl
