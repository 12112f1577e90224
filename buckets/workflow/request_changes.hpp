#pragma once

#include "buckets/checkpoint.hpp"
#include "core/plan.hpp"

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// What one request's parts note between two checkpoints, so that the second can be a delta. What
/// has both come and gone in between leaves no note, so it is never larger than the request.
struct RequestChanges {
  Checkpoint::Delta delta;
  /// The objects that have left a place in the last checkpoint, once for each place.
  std::vector<ObjectPtr> released;
  std::uint64_t released_states = 0;  ///< The size of the triggers' states that are replaced.

  std::vector<std::uint64_t> chained_calls;  ///< By serial. Each has another invocation now.
  std::set<std::pair<Time, std::uint64_t>> delayed;
  std::set<std::pair<BucketIndex, std::string>> kept;
  std::set<TriggerIndex> triggers;
  std::vector<std::string> put_keys;

  // As of the last checkpoint.
  std::size_t reply_count = 0;
  std::string tolerated_error;
};

}  // namespace sakia::impl
