#pragma once

#include <cstdint>

namespace sakia::impl {

/// Counts recent calls, and those of them that failed.
struct Tally {
  /// Counts are halved when the calls reach this, so that the latest weigh most.
  static constexpr std::uint64_t memory = 1000;

  /// Returns whether it has halved.
  bool count(bool has_failed);
  void halve();
  /// Wilson's bounds on the rate of failure: 0 and 1 while there are no calls.
  [[nodiscard]] double least_rate() const;
  [[nodiscard]] double most_rate() const;

  std::uint64_t calls = 0;
  std::uint64_t failures = 0;
};

}  // namespace sakia::impl
