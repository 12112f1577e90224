#pragma once

#include "placement/instance.hpp"

namespace sakia::impl::placement {

/// What a simulation saw.
struct Outcome {
  struct Call {
    float started_s;
    float ms;
  };

  std::vector<Call> calls;
  std::uint64_t rounds = 0;  ///< Plans that took effect, or epochs.
  double solve_s = 0;        ///< What they were charged for solving.
  double moved_mb = 0;       ///< Of replicas, once for each link, whether charged or not.
  Placement last;

  void add_call(double started_s, double ms) {
    calls.push_back({static_cast<float>(started_s), static_cast<float>(ms)});
  }
};

}  // namespace sakia::impl::placement
