#pragma once

#include "placement/commits.hpp"
#include "placement/simulator/clients.hpp"

#include <deque>

namespace sakia::impl::placement {

/// Makes writes to strong collections take what they would in a live cluster.
class WriteCharges {
 public:
  WriteCharges(const Instance& instance, double window_s)
      : instance_{instance}, window_s_{window_s} {}

  /// For a call that needs a leader, and that the model gives `ms` with the policy's `leader`.
  double charge(const Arrival& call, NodeIndex leader, std::span<const NodeIndex> holders,
                double ms) {
    const Tree& tree = instance_.tree;
    ++writers_of(calls_.emplace_back(call))[call.node];
    for (; calls_.front().time_s < call.time_s - window_s_; calls_.pop_front()) {
      --writers_of(calls_.front())[calls_.front().node];
    }
    const NodeIndex live = live_leader(tree, leader, holders, writers_of(call));
    if (live != leader) {
      ms = 2 * tree.depth_ms(call.node) +
           instance_.functions[call.function].time_ms / tree[root].speed;
    }
    return ms + commit_ms(tree, live, holders);
  }

 private:
  WriteRates& writers_of(const Arrival& call) {
    return writers_[instance_.functions[call.function].strong.value_or(0)];
  }

  const Instance& instance_;
  double window_s_;
  std::deque<Arrival> calls_;  ///< Of the last window.
  std::map<CollectionIndex, WriteRates> writers_;
};

}  // namespace sakia::impl::placement
