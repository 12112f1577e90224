#pragma once

#include "core/text_decoder.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace sakia::impl {

struct Line {
  std::uint64_t number = 0;  ///< From 1, counting blank lines too.
  std::string_view text;     ///< Without its LF, CRLF or CR. Valid during the call that gives it.
  bool too_long = false;     ///< Then it has no text.
};

/// Cuts texts into lines, however they arrive. Skips blank lines.
class LineSplitter final : public TextSink {
 public:
  LineSplitter(std::size_t longest, std::function<void(const Line&)> on_line)
      : longest_{longest}, on_line_{std::move(on_line)} {}

  void begin(const std::string& path) override;
  void add(std::string_view bytes) override;
  /// Gives the last line, if it had no line break.
  void finish();

 private:
  void hold(std::string_view part);
  void give(std::string_view text);

  std::size_t longest_;
  std::function<void(const Line&)> on_line_;
  std::string held_;  ///< The start of the next line, cut once it is clearly too long.
  std::uint64_t number_ = 0;
  bool follows_cr_ = false;  ///< An LF that comes next is the rest of that line's end.
};

}  // namespace sakia::impl
