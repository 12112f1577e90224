// The process's log, on standard error. SAKIA_LOG sets the level; the default is `warn`.
#pragma once

#include "core/ids.hpp"

#include <optional>
#include <string_view>

namespace sakia::impl {

enum class LogLevel { debug, info, warn, error };

/// "debug", "info", "warn" or "error".
std::string_view to_string(LogLevel level);

/// What an entry is about. Any part may be missing.
struct LogContext {
  std::string_view app;
  std::optional<RequestId> request;
  std::string_view function;
};

/// Any thread may call it. While a `ServerLog` lives, the entry goes
/// there. Otherwise the message is printed at once for a person, as it is and without its context.
void log(LogLevel level, std::string_view message, const LogContext& context = {});

/// For a fault that the process cannot survive: logs it as an error, waits briefly until the log is
/// written, and exits with status 1. No destructor runs.
[[noreturn]] void log_and_exit(std::string_view message);

/// Takes the process's entries in place of the console.
class LogTaker {
 public:
  /// Called by one thread at a time. It must not log.
  virtual void take(LogLevel level, std::string_view message, const LogContext& context) = 0;
  /// The process is about to exit.
  virtual void close() {}

 protected:
  ~LogTaker() = default;
};

/// Gives `taker` the entries of `least` level and above, or of the level that SAKIA_LOG names.
/// Null gives them back to the console. Once this returns, the former taker hears no more.
void divert_log(LogTaker* taker, LogLevel least = LogLevel::warn);

}  // namespace sakia::impl
