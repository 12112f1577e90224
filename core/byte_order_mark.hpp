#pragma once

#include <string_view>

namespace sakia::impl {

/// `text` without the mark that some editors put at the start of UTF-8.
constexpr std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view mark = "\xef\xbb\xbf";
  return text.starts_with(mark) ? text.substr(mark.size()) : text;
}

}  // namespace sakia::impl
