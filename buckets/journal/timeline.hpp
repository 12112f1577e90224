#pragma once

#include "buckets/journal/request_records.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace sakia::impl {

/// A request's attempts, in bounded memory. Those that failed push out those that returned.
struct Timeline {
  static constexpr std::size_t most_attempts = 256;
  /// Once the errors take this much, further ones are cut short.
  static constexpr std::size_t most_error_bytes = 64 * 1024;

  /// Returns whether it is kept.
  bool add(AttemptRecord attempt);
  [[nodiscard]] std::size_t error_bytes() const;

  std::vector<AttemptRecord> attempts;
  std::uint64_t omitted = 0;
};

}  // namespace sakia::impl
