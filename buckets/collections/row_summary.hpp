#pragma once

#include "buckets/row.hpp"

#include <algorithm>
#include <cstdint>

namespace sakia::impl {

/// Of some rows. Only `newest` includes those that are erased.
struct RowSummary {
  void add(const RowSummary& other);

  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  Time first_expiry = never;
  Time last_expiry = layout::always;
  Stamp newest{};
};

inline void RowSummary::add(const RowSummary& other) {
  count += other.count;
  bytes += other.bytes;
  first_expiry = std::min(first_expiry, other.first_expiry);
  last_expiry = std::max(last_expiry, other.last_expiry);
  newest = std::max(newest, other.newest);
}

}  // namespace sakia::impl
