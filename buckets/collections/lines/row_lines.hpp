// Rows as JSON Lines, for export and import: `{"key": "a", "value": "b"}`. Bytes that are not UTF-8
// go under "key_base64" or "value_base64", and a null value erases. A row that expires has
// "expires_at", in milliseconds since 1970.
#pragma once

#include "buckets/row.hpp"

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

std::string to_lines(std::span<const Row> rows);

/// Throws `UsageError`, which names the line.
std::vector<Row> parse_lines(std::string_view text);

/// From one clock to another that is `ahead` of it.
void move_expiries(std::span<Row> rows, Duration ahead);

}  // namespace sakia::impl
