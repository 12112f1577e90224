// How a table lies in shared memory, where executors read it: a 16-way trie on the keys' hashes.
// Nothing changes under a root that an attempt has been given.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sakia::impl::layout {

/// An offset in the segment, which is a multiple of 64, plus one of the next two. 0 is nothing.
using Ref = std::uint64_t;
inline constexpr Ref to_branch = 1;
inline constexpr Ref to_leaf = 2;

inline constexpr std::size_t fan_out = 16;
using Branch = std::array<Ref, fan_out>;

/// Followed by the key.
struct Leaf {
  std::uint32_t key_size = 0;
  std::uint32_t value_size = 0;

  /// From its start.
  [[nodiscard]] std::size_t value_offset() const {
    constexpr std::size_t alignment = 16;
    return (sizeof(Leaf) + key_size + alignment - 1) / alignment * alignment;
  }
};

/// The way to a key.
class Path {
 public:
  static constexpr std::size_t length = 32;

  Path() = default;
  Path(std::string_view key, std::uint64_t seed);

  [[nodiscard]] std::size_t at(std::size_t depth) const {
    return hash_.at(depth / 16) >> (depth % 16 * 4) & (fan_out - 1);
  }

 private:
  std::array<std::uint64_t, 2> hash_{};
};

struct Found {
  std::string_view key;
  std::string_view value;
};

[[nodiscard]] std::optional<Found> find(const char* segment, std::uint64_t seed, Ref root,
                                        std::string_view key);

}  // namespace sakia::impl::layout
