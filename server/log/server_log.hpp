#pragma once

#include "core/log.hpp"
#include "server/log/log_ring.hpp"

#include <cstdint>
#include <functional>
#include <memory>

namespace sakia::impl {

enum class LogFormat { plain, json };

struct LogOptions {
  LogFormat format = LogFormat::plain;
  LogLevel level = LogLevel::info;  ///< SAKIA_LOG goes before it.
  int descriptor = 2;               ///< Where the lines are written.
};

/// While it lives, each entry of `log` becomes one line, which is kept for reading and is written
/// by a thread of its own, so that `log` never waits. A process has at most one. Thread-safe.
class ServerLog {
 public:
  explicit ServerLog(LogOptions options);
  /// Waits up to a second for the last lines to be written.
  ~ServerLog();

  [[nodiscard]] LogPage read(const LogQuery& query);

  /// `on_line` is called for the first line that comes after each `read`, on the thread that logs
  /// it. It must not block, log or call this object. Once `listen` returns, the former listener is
  /// no longer called; the new one may be empty.
  void listen(std::function<void()> on_line);

  /// How many lines were not written, because the descriptor was too slow or is broken.
  [[nodiscard]] std::uint64_t unwritten() const;

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;  ///< Shared with the thread, which a blocked write can keep alive.
};

}  // namespace sakia::impl
