#pragma once

#include <sakia/time.hpp>
#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

struct LogLine {
  std::uint64_t number = 0;  ///< From 1.
  Time time;
  LogLevel level = LogLevel::info;
  std::string app;  ///< Empty if it has none; `function` too.
  std::optional<RequestId> request;
  std::string function;
  std::string message;  ///< Any bytes.
};

struct LogQuery {
  std::optional<std::string> app;
  std::optional<RequestId> request;
  /// Without it, the last `limit` lines. A number that no line has had yet is of an earlier
  /// process, and counts as 0.
  std::optional<std::uint64_t> after;
  std::size_t limit = 100;
};

struct LogPage {
  std::vector<LogLine> lines;  ///< Oldest first.
  std::uint64_t next = 0;      ///< The `after` that goes on from here.
  std::uint64_t dropped = 0;   ///< Lines past `after`, of any app, that are no longer kept.
};

/// The latest lines of a log. Not thread-safe.
class LogRing {
 public:
  explicit LogRing(std::size_t most_lines = limits::log_ring_lines,
                   std::size_t most_bytes = limits::log_ring_size)
      : most_lines_{most_lines}, most_bytes_{most_bytes} {}

  /// Gives the line its number.
  void add(LogLine line);
  [[nodiscard]] LogPage read(const LogQuery& query) const;

 private:
  std::size_t most_lines_;
  std::size_t most_bytes_;
  std::deque<LogLine> lines_;
  std::size_t bytes_ = 0;
  std::uint64_t newest_ = 0;
};

}  // namespace sakia::impl
