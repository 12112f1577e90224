#pragma once

#include <endian.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace sakia::detail {

inline constexpr std::size_t head_size = sizeof(std::uint64_t);

/// A key's first eight bytes, padded with zeros, as a number. Keys with different heads are in the
/// order of their heads, which spares most comparisons a call and a cache miss.
inline std::uint64_t head_of(std::string_view key) {
  const auto byte_at = [key](std::size_t at) {
    return std::uint64_t{static_cast<unsigned char>(key[at])} << (56 - 8 * at);
  };
  const auto four_at = [key](std::size_t at) {
    std::uint32_t bytes = 0;
    std::memcpy(&bytes, key.data() + at, sizeof bytes);
    return std::uint64_t{be32toh(bytes)} << (32 - 8 * at);
  };
  // Reads that overlap cover each size without a loop, and without passing the key's end.
  const std::size_t size = key.size() < head_size ? key.size() : head_size;
  if (size >= 4) return four_at(0) | four_at(size - 4);
  return size == 0 ? 0 : byte_at(0) | byte_at(size / 2) | byte_at(size - 1);
}

}  // namespace sakia::detail
