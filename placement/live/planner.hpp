#pragma once

#include "placement/live/local_tree.hpp"
#include "placement/policy.hpp"

#include <functional>
#include <map>

namespace sakia::impl::placement {

/// Where a live cluster's data should be, and where calls should run.
struct Arrangement : Placement {
  std::vector<std::vector<NodeIndex>>
      sites;  ///< By function, and by the node where a call came in.
};

/// Runs a policy again and again on one app of a live cluster. The root has every collection, and a
/// call runs only where all of its own are. What is in place stays unless a change clearly pays.
class LivePlanner {
 public:
  using Solver = std::function<Placement(const Instance&)>;

  /// `step_s` is the time between two calls of `plan`.
  LivePlanner(Policy policy, double step_s, Solver exact)
      : policy_{policy}, step_s_{step_s}, exact_{std::move(exact)} {}

  /// Nodes and collections go by their names, so any may have come or gone since the last call.
  Arrangement plan(const Instance& instance);

 private:
  struct Kept {
    std::map<std::string, int> holders;  ///< With the steps since a call last ran there.
    std::string leader;
  };

  Plan propose(const Instance& instance);
  [[nodiscard]] Placement recall(const Instance& instance) const;
  /// Drops what has long been of no use, and notes the rest.
  void keep(const Instance& instance, Arrangement& arrangement);

  Policy policy_;
  double step_s_;
  Solver exact_;
  std::map<std::string, Kept> kept_;
  std::optional<LocalTree> local_;
  std::string local_shape_;
};

}  // namespace sakia::impl::placement
