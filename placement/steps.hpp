// The changes to a draft that are worth trying.
#pragma once

#include "placement/draft.hpp"

namespace sakia::impl::placement {

/// Brings collections to a node together.
struct Step {
  NodeIndex node = root;
  CollectionSet collections;
  std::optional<CollectionIndex> leads{};  ///< One of them.

  auto operator<=>(const Step&) const = default;
};

/// Sorted, so by node. For each demand they are to the nodes on its way to the cloud, and to at
/// most `breadth` others that are near. With `singly`, each collection also goes alone.
std::vector<Step> find_steps(const Instance& instance, const Draft& draft, std::size_t breadth,
                             bool singly);

}  // namespace sakia::impl::placement
