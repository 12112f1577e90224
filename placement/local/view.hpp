#pragma once

#include "placement/local/messages.hpp"
#include "placement/local/packing.hpp"

namespace sakia::impl::placement {

struct Child {
  NodeIndex index;
  Path link;
  double speed;
};

/// What a node is told when it starts.
struct Neighbourhood {
  static Neighbourhood in(const Tree& tree, NodeIndex node) {
    Neighbourhood near{node, tree[node], {}};
    for (const NodeIndex child : tree.children(node)) {
      near.children.push_back({child, tree[child].link, tree[child].speed});
    }
    return near;
  }

  NodeIndex index;
  Node self;
  std::vector<Child> children;  ///< Sorted.
};

/// All that a node knows of where data is, and so where calls go from it.
struct View {
  const Catalog* catalog;
  Neighbourhood near;
  Offer offer{};  ///< The parent's latest.
  Shelf held{};
  Shelf led{};
  /// For each collection, the children whose subtrees have it, and its latency from them.
  std::map<CollectionIndex, std::map<NodeIndex, double>> below{};
  std::map<CollectionIndex, NodeIndex> leader_below{};

  [[nodiscard]] bool is_root() const { return near.index == root; }
  [[nodiscard]] NodeIndex parent() const { return near.self.parent; }
  [[nodiscard]] const Child& child(NodeIndex index) const {
    return *std::ranges::lower_bound(near.children, index, {}, &Child::index);
  }
  [[nodiscard]] Path to_root() const { return near.self.link.then(offer.to_root); }

  /// The latency to the nearest replica in its subtree.
  [[nodiscard]] double nearest_ms(CollectionIndex collection) const;
  /// What a call costs from here if it climbs.
  [[nodiscard]] double climb_ms(FunctionIndex function) const;
  /// The neighbour to fetch from, other than `except`.
  [[nodiscard]] NodeIndex toward(CollectionIndex collection, NodeIndex except) const;

  /// This node, if the call runs here, or the neighbour that it goes to. It came `from` a
  /// neighbour, or this node. Unless it `weighs` the ways by their cost, a call runs wherever one
  /// of its collections is, or else descends if it can.
  [[nodiscard]] NodeIndex route(FunctionIndex index, NodeIndex from, bool weighs) const;
};

}  // namespace sakia::impl::placement
