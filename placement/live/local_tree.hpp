#pragma once

#include "placement/local/local_node.hpp"

#include <memory>

namespace sakia::impl::placement {

/// The `LocalNode`s of a whole tree, told of demand that was counted elsewhere. Their letters
/// arrive at once.
class LocalTree {
 public:
  explicit LocalTree(const Instance& instance);

  /// `instance` has the tree and the names of the first. Its rates hold for `seconds`.
  Placement step(const Instance& instance, double seconds);

 private:
  void deliver(NodeIndex from, Letters& out);

  std::unique_ptr<Catalog> catalog_;
  std::vector<LocalNode> nodes_;
};

}  // namespace sakia::impl::placement
