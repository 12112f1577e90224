// Ends the process from any thread, while others may be blocked on standard input or output.
#pragma once

#include "cli/commands.hpp"

#include <functional>

namespace sakia::impl {

/// Ends the process, after the `LastWork` if there is one.
[[noreturn]] void exit_early(ExitStatus status);

/// From now on SIGINT, SIGTERM and SIGHUP end the process in that way. A second one does not wait.
void exit_early_on_signals();

/// While it lives, an early exit first runs `work`, for at most five seconds. One at a time.
class LastWork {
 public:
  explicit LastWork(std::function<void()> work);
  LastWork(const LastWork&) = delete;
  LastWork& operator=(const LastWork&) = delete;
  /// Never returns once an early exit has begun.
  ~LastWork();
};

}  // namespace sakia::impl
