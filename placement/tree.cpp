#include "placement/tree.hpp"

#include <utility>

namespace sakia::impl::placement {

Tree::Tree(std::vector<Node> nodes)
    : nodes_{std::move(nodes)},
      ends_(nodes_.size()),
      depths_ms_(nodes_.size()),
      best_links_(nodes_.size(), best_link_) {
  for (NodeIndex node = 0; node < size(); ++node) {
    const Node& one = nodes_[node];
    ends_[node] = node + 1;
    top_speed_ = std::max(top_speed_, one.speed);
    if (node == root) continue;
    depths_ms_[node] = depths_ms_[one.parent] + one.link.latency_ms;
    for (Path* best : {&best_link_, &best_links_[node], &best_links_[one.parent]}) {
      *best = {std::min(best->latency_ms, one.link.latency_ms),
               std::max(best->bandwidth_mb_s, one.link.bandwidth_mb_s)};
    }
  }
  if (size() == 1) best_link_ = best_links_[root] = {};
  for (NodeIndex node = size() - 1; node != root; --node) {
    NodeIndex& end = ends_[nodes_[node].parent];
    end = std::max(end, ends_[node]);
  }
}

std::vector<NodeIndex> Tree::children(NodeIndex node) const {
  std::vector<NodeIndex> found;
  for (NodeIndex child = node + 1; child < ends_[node]; child = ends_[child])
    found.push_back(child);
  return found;
}

}  // namespace sakia::impl::placement
