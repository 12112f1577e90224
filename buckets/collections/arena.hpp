#pragma once

#include "buckets/store/segment.hpp"

#include <cstdint>
#include <memory>

namespace sakia::impl {

class AppQuotas;

/// The memory of all collections on a node. Copies share it. Functions may put no more past their
/// app's part of `limit`, while what other nodes have committed is taken far beyond it.
struct CollectionBudget {
  explicit CollectionBudget(std::uint64_t most, std::uint32_t app_percent = 100);

  std::uint64_t limit;
  std::shared_ptr<Quota> quota;
  std::shared_ptr<AppQuotas> apps;
};

/// The shared memory of one app's tables. Thread-safe.
struct Arena {
  explicit Arena(CollectionBudget shared);

  /// Whether the app may take `size` more.
  [[nodiscard]] bool has_room(std::uint64_t size = 1) const;
  /// The most that it may take now.
  [[nodiscard]] std::uint64_t allowance() const;

  const CollectionBudget budget;
  const std::shared_ptr<const AppQuota> own;
  const std::shared_ptr<Segment> segment;
};

}  // namespace sakia::impl
