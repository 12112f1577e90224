#include "core/token_text.hpp"

#include <sakia/error.hpp>

#include <algorithm>

namespace sakia::impl {

bool fits_header(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

std::string parse_token(std::string_view text, const std::string& source) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  constexpr std::string_view blanks = " \t\r\n";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  if (fits_header(text)) return std::string{text};
  throw UsageError{"the token from " + source + " must be one line of printable ASCII"};
}

}  // namespace sakia::impl
