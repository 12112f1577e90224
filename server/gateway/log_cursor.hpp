#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace sakia::impl {

/// How far a reader has got in each node's log.
struct LogCursor {
  struct Place {
    std::uint64_t run = 0;  ///< Of the node's process, since each numbers its lines anew.
    std::uint64_t number = 0;
  };

  /// Throws `UsageError`.
  static LogCursor parse(std::string_view text);
  /// `NAME:RUN:NUMBER` for each node, with commas between them, or `0` for the start of all logs.
  [[nodiscard]] std::string text() const;

  std::map<std::string, Place> places;
};

}  // namespace sakia::impl
