#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace sakia::impl {

struct Line {
  std::uint64_t number = 0;  ///< From 1, counting blank lines too.
  std::string_view text;     ///< Without its LF or CRLF. Valid during the call that gives it.
  bool too_long = false;     ///< Then it has no text.
};

/// Cuts bytes into lines, however they arrive. Skips a byte-order mark and blank lines.
class LineSplitter {
 public:
  LineSplitter(std::size_t longest, std::function<void(const Line&)> on_line)
      : longest_{longest}, on_line_{std::move(on_line)} {}

  /// Throws `UsageError` if the text starts as UTF-16 does.
  void add(std::string_view bytes);
  /// Gives the last line, if it had no line break.
  void finish();

 private:
  void hold(std::string_view part);
  void give(std::string_view text);

  std::size_t longest_;
  std::function<void(const Line&)> on_line_;
  std::string held_;  ///< The start of the next line, cut once it is clearly too long.
  std::uint64_t number_ = 0;
};

}  // namespace sakia::impl
