// The nodes from the cloud down to the edge, and the paths between them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <ranges>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl::placement {

inline constexpr double endless = std::numeric_limits<double>::infinity();

/// A node's place in depth-first order, so that each subtree is a range.
using NodeIndex = std::uint32_t;
inline constexpr NodeIndex root = 0;

/// Some links, one after the other. With none, it leads from a node to itself.
struct Path {
  double latency_ms = 0;  ///< One way.
  double bandwidth_mb_s = endless;

  [[nodiscard]] Path then(const Path& next) const {
    return {latency_ms + next.latency_ms, std::min(bandwidth_mb_s, next.bandwidth_mb_s)};
  }
  [[nodiscard]] double transfer_ms(double size_mb) const { return 1000 * size_mb / bandwidth_mb_s; }
  [[nodiscard]] double fetch_ms(double size_mb) const {
    return 2 * latency_ms + transfer_ms(size_mb);
  }
};

struct Node {
  std::string name;
  NodeIndex parent = root;  ///< The root is its own.
  double speed = 1;
  double storage_mb = endless;
  Path link{};  ///< To the parent.

  /// Allows for rounding: 0.1 and 0.2 fit in 0.3.
  [[nodiscard]] bool fits(double size_mb) const { return size_mb <= storage_mb * (1 + 1e-10); }
};

class Tree {
 public:
  /// In depth-first order, from the root.
  explicit Tree(std::vector<Node> nodes);

  [[nodiscard]] NodeIndex size() const { return static_cast<NodeIndex>(nodes_.size()); }
  [[nodiscard]] const Node& operator[](NodeIndex node) const { return nodes_[node]; }
  [[nodiscard]] std::vector<NodeIndex> children(NodeIndex node) const;
  /// The first that is past its subtree.
  [[nodiscard]] NodeIndex end(NodeIndex node) const { return ends_[node]; }
  [[nodiscard]] bool contains(NodeIndex top, NodeIndex node) const {
    return top <= node && node < ends_[top];
  }
  /// The latency from the root.
  [[nodiscard]] double depth_ms(NodeIndex node) const { return depths_ms_[node]; }
  [[nodiscard]] double top_speed() const { return top_speed_; }
  /// No path between two nodes is better.
  [[nodiscard]] const Path& best_link() const { return best_link_; }
  /// No path from that node to another is better.
  [[nodiscard]] const Path& best_link(NodeIndex node) const { return best_links_[node]; }

  /// Calls `visit` with each link between two nodes.
  template <class Visit>
  void for_links(NodeIndex one, NodeIndex other, Visit visit) const {
    while (one != other) {
      NodeIndex& lower = one > other ? one : other;
      visit(nodes_[lower].link);
      lower = nodes_[lower].parent;
    }
  }

  [[nodiscard]] Path path(NodeIndex one, NodeIndex other) const {
    Path whole;
    for_links(one, other, [&](const Path& link) { whole = whole.then(link); });
    return whole;
  }

  /// Goes through the nodes of `sorted` in ever larger subtrees around `from`, while
  /// `goes_on(top, path to top)`. Calls `visit(index in sorted, latency)`.
  template <class GoesOn, class Visit>
  void outward(NodeIndex from, std::span<const NodeIndex> sorted, GoesOn goes_on,
               Visit visit) const {
    std::size_t low = std::lower_bound(sorted.begin(), sorted.end(), from) - sorted.begin();
    std::size_t high = low;
    Path up;
    for (NodeIndex top = from; goes_on(top, up); top = nodes_[top].parent) {
      const double turn_ms = up.latency_ms - depths_ms_[top];
      for (; low > 0 && sorted[low - 1] >= top; --low) {
        visit(low - 1, turn_ms + depths_ms_[sorted[low - 1]]);
      }
      for (; high < sorted.size() && sorted[high] < ends_[top]; ++high) {
        visit(high, turn_ms + depths_ms_[sorted[high]]);
      }
      if (low == 0 && high == sorted.size()) return;
      up = up.then(nodes_[top].link);
    }
  }

  /// Calls `visit(node, latency)` with each node whose latency from `from` is `near`. That may
  /// grow stricter on the way.
  template <class Near, class Visit>
  void around(NodeIndex from, Near near, Visit visit) const {
    NodeIndex seen = size();
    for (NodeIndex top = from; seen != root; seen = top, top = nodes_[top].parent) {
      const double turn_ms = depths_ms_[from] - 2 * depths_ms_[top];
      if (!near(turn_ms + depths_ms_[top])) return;
      for (NodeIndex node = top; node < ends_[top];) {
        const double latency_ms = turn_ms + depths_ms_[node];
        const bool is_skipped = node == seen || !near(latency_ms);
        if (!is_skipped) visit(node, latency_ms);
        node = is_skipped ? ends_[node] : node + 1;
      }
    }
  }

 private:
  std::vector<Node> nodes_;
  std::vector<NodeIndex> ends_;
  std::vector<double> depths_ms_;
  double top_speed_ = 0;
  Path best_link_{endless, 0};
  std::vector<Path> best_links_;
};

}  // namespace sakia::impl::placement
