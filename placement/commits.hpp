// What the model leaves out: a live cluster's write to a strong collection goes from its leader to
// the root, which stores it once the farthest of the other holders has answered.
#pragma once

#include "placement/instance.hpp"

#include <map>
#include <span>

namespace sakia::impl::placement {

inline double commit_ms(const Tree& tree, NodeIndex leader, std::span<const NodeIndex> holders) {
  double farthest_ms = 0;
  for (const NodeIndex node : holders) {
    if (node != leader) farthest_ms = std::max(farthest_ms, tree.depth_ms(node));
  }
  return 2 * (tree.depth_ms(leader) + farthest_ms);
}

/// How much each node writes to one collection.
using WriteRates = std::map<NodeIndex, double>;

/// A policy's leader, unless those costs make the root clearly the better one.
inline NodeIndex live_leader(const Tree& tree, NodeIndex leader, std::span<const NodeIndex> holders,
                             const WriteRates& writers) {
  const auto load_at = [&](NodeIndex node) {
    const double ms = commit_ms(tree, node, holders);
    double load = 0;
    for (const auto& [from, rate] : writers)
      load += rate * (ms + 2 * tree.path(from, node).latency_ms);
    return load;
  };
  return leader != root && load_at(root) < 0.95 * load_at(leader) ? root : leader;
}

}  // namespace sakia::impl::placement
