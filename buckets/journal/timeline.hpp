#pragma once

#include "buckets/journal/request_records.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sakia::impl {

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

  std::vector<AttemptRecord> attempts;
  std::uint64_t omitted = 0;
  std::vector<ChildRecord> children{};
  std::uint64_t child_count = 0;  ///< Listed or not.
};

}  // namespace sakia::impl
