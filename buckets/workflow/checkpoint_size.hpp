// What checkpoints cost, in estimated bytes, and so which of them are whole.
#pragma once

#include "buckets/checkpoint.hpp"

#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace sakia::impl {

/// When a request's checkpoints are deltas. Only tests have other thresholds.
struct CheckpointPolicy {
  /// They are whole until one is larger than this, or the request has had so many. Those of most
  /// requests are, which then have one row and note no changes.
  std::uint64_t small_size = 2048;
  std::uint32_t small_count = 6;
  /// A trigger's state up to this size is saved again when it changes. Otherwise its events are.
  std::uint64_t small_state = 512;
  /// A whole one is due when so many times its size has died, so it adds at most a sixth.
  std::uint64_t dead_ratio = 6;
  /// A whole checkpoint takes the request's timeline along, so it must be worth at least that much.
  std::uint64_t least_dead = 65'536;
  /// A payload of up to this size is stored anew with each object that has it. That is so on a
  /// remote shard, whose messages carry such payloads to the coordinator as copies.
  std::uint64_t copied_size = 0;
};

/// What a delta takes if it is empty.
inline constexpr std::uint64_t delta_overhead = 256;

/// Without the payloads in the object store, which are written once however many name them.
std::uint64_t metadata_size(const Checkpoint& checkpoint);
std::uint64_t metadata_size(const TriggerEvent& event);

/// How much of a whole checkpoint and its deltas is live, and how much a new whole one would drop.
class CheckpointSize {
 public:
  /// First the whole one, and then each delta, ahead of what that releases.
  void add(const Checkpoint& checkpoint, const CheckpointPolicy& policy);
  /// One place that had the object no longer does.
  void release(const StoredObject& object, const CheckpointPolicy& policy);
  /// A trigger's state of that size is replaced.
  void release_state(std::uint64_t size);

  /// Whether a whole checkpoint is due. It then costs less than what has died since the last, so
  /// all checkpoints together cost in proportion to the changes.
  [[nodiscard]] bool is_mostly_dead(const CheckpointPolicy& policy) const;

 private:
  std::uint64_t metadata_ = 0;  ///< Live and dead.
  std::uint64_t dead_metadata_ = 0;
  std::uint64_t live_payloads_ = 0;
  std::uint64_t dead_payloads_ = 0;
  /// How many live objects are in each block. A payload that is passed on does not die,
  /// unless it is copied.
  std::unordered_map<const Block*, std::size_t> uses_;
};

}  // namespace sakia::impl
