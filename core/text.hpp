// Names in messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// `text` as valid UTF-8 on one line: other bytes, quotes and backslashes are escaped.
std::string printable(std::string_view text);

/// As `printable`, for whole sentences: quotes and backslashes stay as they are.
std::string one_line(std::string_view text);

/// A JSON string on one line, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

bool is_utf8(std::string_view text);

/// At most the first `size` bytes of `text`, without a part of a UTF-8 sequence at the end.
std::string_view head(std::string_view text, std::size_t size);

/// Removes from `rest` what is up to its first `separator`, or all, and gives it without that.
std::string_view take_until(std::string_view& rest, char separator);

/// `printable(text)` in double quotes, cut if it is long.
std::string quote(std::string_view text);

/// Such as "1 bucket" and "2 buckets".
std::string counted(std::uint64_t count, const std::string& thing);

/// `; did you mean "x"?` for the nearest of `valid`, or "" if there are none.
std::string suggest(std::string_view name, std::span<const std::string> valid);

/// Whether `name` is close enough to `valid` to be a slip for it.
bool resembles(std::string_view name, std::string_view valid);

}  // namespace sakia::impl
