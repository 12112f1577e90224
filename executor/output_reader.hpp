#pragma once

#include "core/clock.hpp"
#include "core/fd.hpp"
#include "core/log.hpp"
#include "core/secrets.hpp"
#include "executor/channel.hpp"

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// The node's end of a pipe that an app's processes print to. It makes an entry in the log of each
/// line that is not empty, at a limited pace, so a flood fills the pipe and slows its writer. It
/// never blocks, and is not thread-safe.
class OutputReader {
 public:
  using ContextOf = std::function<LogContext(Ticket)>;

  /// `context_of` is for lines that `AttemptOutput` has tagged. Throws `Error`.
  explicit OutputReader(SecretsPtr secrets, ContextOf context_of = {});

  [[nodiscard]] int fd() const { return read_end_.get(); }
  /// For the writers. Call it once.
  Fd take_write_end() { return std::move(write_end_); }

  /// Takes what the pipe holds, unless earlier bytes are yet to be logged. Returns whether any are.
  bool read();
  /// Logs of those bytes what the pace allows.
  void log_lines(const LogContext& context);
  /// If the pace has stopped `log_lines`, the uptime at which to call it again; otherwise zero.
  [[nodiscard]] Duration rests_until() const { return allowance_ > 0 ? Duration{} : period_end_; }
  /// Whether every writer has closed the pipe.
  [[nodiscard]] bool is_closed() const { return is_closed_; }

  /// Notes how much has been printed so far.
  void mark();
  /// Logs what the pace allows. Once it has passed the mark, it ends the line and returns true.
  bool log_to_mark(const LogContext& context);
  /// Logs all that has been printed so far, whatever the pace.
  void log_rest(const LogContext& context);

 private:
  void end_line(const LogContext& context);

  SecretsPtr secrets_;
  ContextOf context_of_;
  Fd read_end_;
  Fd write_end_;
  bool is_closed_ = false;
  std::string buffer_;
  std::string_view unlogged_;  ///< In `buffer_`.
  std::string line_;           ///< Its start, if it is too long.
  std::size_t to_mark_ = 0;
  std::ptrdiff_t allowance_ = 0;  ///< Bytes, until `period_end_`.
  Duration period_end_{};
};

}  // namespace sakia::impl
