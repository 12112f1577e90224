// The lines of a text, which may end in LF, CRLF or CR.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>

namespace sakia {

/// The place after the first line end at or after `at`, or the text's size if there is none.
inline std::size_t after_line(std::string_view text, std::size_t at) {
  const std::size_t end = text.find_first_of("\r\n", at);
  if (end == std::string_view::npos) return text.size();
  return end + (text.substr(end).starts_with("\r\n") ? 2 : 1);
}

/// Gives views of a text's lines, without their ends. The text must outlive it.
class LineReader {
 public:
  explicit LineReader(std::string_view text)
      : text_{text}, next_lf_{text.find('\n')}, next_cr_{text.find('\r')} {}

  /// None after the last.
  std::optional<std::string_view> next() {
    if (start_ >= text_.size()) return std::nullopt;
    // Each kind of end is looked for once, so a text that has none of one kind costs one pass.
    if (next_lf_ < start_) next_lf_ = text_.find('\n', start_);
    if (next_cr_ < start_) next_cr_ = text_.find('\r', start_);
    const std::size_t end = std::min({next_lf_, next_cr_, text_.size()});
    const std::string_view line = text_.substr(start_, end - start_);
    start_ = end + (end + 1 == next_lf_ ? 2 : 1);
    return line;
  }

 private:
  std::string_view text_;
  std::size_t start_ = 0;
  std::size_t next_lf_;
  std::size_t next_cr_;
};

}  // namespace sakia
