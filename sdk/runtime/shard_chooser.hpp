#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace sakia::impl {

/// Picks the shard for each call. It keeps to one shard until that has clearly more requests than
/// another, so calls that come one at a time all go to the first, and those that come fast share
/// their messages. Thread-safe.
class ShardChooser {
 public:
  explicit ShardChooser(std::size_t shards) : loads_(shards) {}

  /// One of the first `usable` shards.
  std::size_t choose(std::size_t usable) {
    constexpr auto relaxed = std::memory_order_relaxed;
    const std::size_t current = std::min(current_.load(relaxed), usable - 1);
    const std::uint64_t load = loads_[current].requests.load(relaxed);
    if (load == 0 || usable == 1) return current;
    // It looks at one other, since each count is in another core's cache.
    const std::size_t other = (current + 1 + looks_.fetch_add(1, relaxed) % (usable - 1)) % usable;
    const std::uint64_t other_load = loads_[other].requests.load(relaxed);
    if (load <= other_load + other_load / 4) return current;
    current_.store(other, relaxed);
    return other;
  }

  void on_start(std::size_t shard) { ++loads_[shard].requests; }
  void on_end(std::size_t shard) { --loads_[shard].requests; }

 private:
  struct alignas(64) Load {
    std::atomic<std::uint64_t> requests{0};
  };

  std::vector<Load> loads_;
  std::atomic<std::size_t> current_{0};
  std::atomic<std::size_t> looks_{0};
};

}  // namespace sakia::impl
