// Durations, sizes and rates as users write them.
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

/// At most `count` events in each `period`.
struct Rate {
  std::uint32_t count = 1;
  Duration period{};

  friend bool operator==(const Rate&, const Rate&) = default;
};

/// Reads `50/s`, `100/m`, `1000/h`, `5/d` or `3/10s`. Throws `UsageError`.
Rate parse_rate(std::string_view text);

/// For messages, such as "300ms", "1.5 MiB" and "50/s".
std::string format_duration(Duration duration);
std::string format_size(std::uint64_t bytes);
std::string format_rate(Rate rate);

}  // namespace sakia::impl
