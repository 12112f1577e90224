#pragma once

#include "core/position.hpp"
#include "placement/tree.hpp"

#include <map>
#include <set>
#include <string>

namespace sakia::impl {

/// The links between a cluster's nodes, by their names. Nodes with no parent are next to each
/// other, as are those whose parent is unknown or is below them.
class NodeTree {
 public:
  explicit NodeTree(std::map<std::string, TreePosition> positions);

  /// `Duration::max()` unless it has both.
  [[nodiscard]] Duration distance(const std::string& from, const std::string& to) const;
  /// As placement sees it: from `top`, with no nodes but `members`. Links to others are joined up.
  [[nodiscard]] std::vector<placement::Node> seen_from(const std::string& top,
                                                       const std::set<std::string>& members) const;

 private:
  /// "" is what the roots hang from.
  std::map<std::string, TreePosition> positions_;
};

}  // namespace sakia::impl
