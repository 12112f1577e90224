// Durations and sizes as users write them.
#pragma once

#include <sakia/time.hpp>

#include <cstdint>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Reads `250us`, `100ms`, `2s`, `5m`, `1h` or `7d`, up to ten years. Throws `UsageError`.
Duration parse_duration(std::string_view text);

/// The same, but more than zero.
Duration parse_timeout(std::string_view text);

/// Reads a whole number within bounds. Throws `UsageError`.
std::uint64_t parse_count(std::string_view text, std::uint64_t least, std::uint64_t most);

/// Reads `512`, `64KiB`, `100MB` or `2GiB`. Throws `UsageError`.
std::uint64_t parse_size(std::string_view text);

/// For messages, such as "300ms" and "1.5 MiB".
std::string format_duration(Duration duration);
std::string format_size(std::uint64_t bytes);

}  // namespace sakia::impl
