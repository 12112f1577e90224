// How a table lies in shared memory, where executors read it: a B+ tree in the order of the keys,
// whose leaves are the rows. Nothing changes under a root that an attempt has been given.
#pragma once

#include <sakia/time.hpp>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace sakia::impl::layout {

/// An offset in the segment, which is a multiple of 64, plus one of the next two. 0 is nothing.
using Ref = std::uint64_t;
inline constexpr Ref to_branch = 1;
inline constexpr Ref to_leaf = 2;

inline constexpr std::size_t fan_out = 20;

/// When an erased row has expired. So a reader with this time misses only those.
inline constexpr Time always = Time::min();

/// Followed by the key.
struct Leaf {
  Time expires;
  std::uint32_t key_size = 0;
  std::uint32_t value_size = 0;

  /// From its start.
  [[nodiscard]] std::size_t value_offset() const {
    constexpr std::size_t alignment = 16;
    return (sizeof(Leaf) + key_size + alignment - 1) / alignment * alignment;
  }
};

/// Finds a key's place among a branch's children, mostly without a look at their keys.
struct Directory {
  /// The eight bytes that follow the common prefix, as a number that sorts as they do.
  [[nodiscard]] std::uint64_t head_of(std::string_view key) const;

  /// How many children start at or before `key`. `first_key` gives the lowest key under a child.
  template <class FirstKey>
  [[nodiscard]] std::size_t rank(std::string_view key, FirstKey first_key) const {
    if (prefix_size > 0) {
      const int order = key.substr(0, prefix_size).compare(first_key(0).substr(0, prefix_size));
      if (order != 0) return order < 0 ? 0 : count;
    }
    const std::uint64_t head = head_of(key);
    const auto is_before = [&](const std::uint64_t& other) {
      return other == head ? first_key(&other - heads.data()) <= key : other < head;
    };
    return std::partition_point(heads.data(), heads.data() + count, is_before) - heads.data();
  }

  std::uint32_t count = 0;
  std::uint32_t prefix_size = 0;  ///< Of what the children's first keys have in common.
  std::array<std::uint64_t, fan_out> heads{};
};

struct Branch {
  Time expires;  ///< When the last row under it does.
  Directory directory;
  std::array<Ref, fan_out> children{};
  std::array<Ref, fan_out> first_leaves{};
};

struct Found {
  std::string_view key;
  std::string_view value;
};

/// One table, without the rows that have expired by `now`.
struct Reader {
  [[nodiscard]] std::optional<Found> find(std::string_view key) const;
  /// Visits the rows in order, from the key `from` on, until `visit` returns false.
  void scan(std::string_view from, const std::function<bool(Found)>& visit) const;

  const char* segment = nullptr;
  Ref root = 0;
  Time now = always;
};

}  // namespace sakia::impl::layout
