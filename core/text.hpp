// Names in messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// `text` as valid UTF-8 on one line: other bytes, quotes and backslashes are escaped.
std::string printable(std::string_view text);

/// `printable(text)` in double quotes, cut if it is long.
std::string quote(std::string_view text);

/// `; did you mean "x"?` for the nearest of `valid`, or "" if there are none.
std::string suggest(std::string_view name, std::span<const std::string> valid);

/// Whether `name` is close enough to `valid` to be a slip for it.
bool resembles(std::string_view name, std::string_view valid);

}  // namespace sakia::impl
