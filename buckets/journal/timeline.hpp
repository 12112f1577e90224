#pragma once

#include "buckets/journal/request_records.hpp"

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace sakia::impl {

/// What is new in a `Timeline`.
struct TimelineChanges {
  std::vector<std::pair<std::uint64_t, AttemptRecord>> attempts;  ///< By their places.
  std::uint64_t omitted = 0;
  std::vector<ChildRecord> children;
  std::uint64_t child_count = 0;
};

/// A request's attempts and children, in bounded memory. Attempts that failed push out those that
/// returned.
struct Timeline {
  static constexpr std::size_t most_attempts = 256;
  static constexpr std::size_t most_children = 100;
  /// Once the errors take this much, further ones are cut short.
  static constexpr std::size_t most_error_bytes = 64 * 1024;

  /// Returns whether it is kept.
  bool add(AttemptRecord attempt);
  /// `number` counts the request's children from 1. A child may come again.
  void add(ChildRecord child, std::uint64_t number);
  [[nodiscard]] std::size_t error_bytes() const;

  /// All of it is being stored.
  void forget_changes();
  TimelineChanges take_changes();
  void apply(TimelineChanges changes);

  std::vector<AttemptRecord> attempts;
  std::uint64_t omitted = 0;
  std::vector<ChildRecord> children{};
  std::uint64_t child_count = 0;  ///< Listed or not.

  // These are not stored.
  std::bitset<most_attempts> unsaved_attempts{};
  std::size_t saved_children = 0;
};

}  // namespace sakia::impl
