#pragma once

#include "placement/instance.hpp"

namespace sakia::impl::placement {

struct GreedyPlan : Plan {
  std::uint64_t work = 0;  ///< The steps that it took, which stand in for its time.
};

/// Adds the replicas that help most, then drops, moves and swaps replicas and leaders while that
/// helps. It counts its work and reads no clock, so an instance always gets the same plan.
GreedyPlan place_greedily(const Instance& instance);

}  // namespace sakia::impl::placement
