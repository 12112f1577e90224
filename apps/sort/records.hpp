#pragma once

#include <sakia/function.hpp>

#include <endian.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

constexpr std::size_t record_size = 100;
constexpr std::size_t key_size = 10;

/// Throws `Fatal` if the object ends within a record.
inline std::size_t count_records(const sakia::Object& object) {
  if (object.size() % record_size != 0) {
    const std::string name = object.key().empty() ? "an input" : std::string{object.key()};
    throw sakia::Fatal{name + " has " + std::to_string(object.size()) +
                       " bytes, which is no multiple of 100; give whole 100-byte records"};
  }
  return object.size() / record_size;
}

inline const char* record_at(const sakia::Object& object, std::size_t index) {
  return object.text().data() + index * record_size;
}

/// A record's key in the high 80 bits, and a position in the low 48. No two records have the same
/// rank, so equal keys keep their order, and can be shared between partitions.
__extension__ using Rank = unsigned __int128;

constexpr int position_bits = 48;

inline Rank rank_of(const char* record, std::uint64_t position) {
  std::uint64_t high = 0;
  std::uint16_t low = 0;
  std::memcpy(&high, record, sizeof high);
  std::memcpy(&low, record + sizeof high, sizeof low);
  return Rank{be64toh(high)} << 64 | std::uint64_t{be16toh(low)} << position_bits | position;
}

inline std::uint64_t position_of(Rank rank) {
  return static_cast<std::uint64_t>(rank) & ((std::uint64_t{1} << position_bits) - 1);
}

/// A one-to-one map in which each bit of `x` moves about half the bits of the result.
inline std::uint64_t scramble(std::uint64_t x) {
  constexpr std::uint64_t odd = 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio.
  for (int round = 0; round < 3; ++round) x = (x ^ x >> 32) * odd + 1;
  return x ^ x >> 32;
}
