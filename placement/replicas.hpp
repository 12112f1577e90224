#pragma once

#include "placement/instance.hpp"

namespace sakia::impl::placement {

/// A node, and what it costs to use it.
struct Choice {
  NodeIndex node = root;
  double ms = endless;
};

/// A placement, and what calls cost under it. A question takes time for what is near its answer,
/// not for the whole tree.
class Replicas {
 public:
  /// It never reads the instance's demand.
  Replicas(const Instance& instance, Placement placement)
      : instance_{&instance},
        placement_{std::move(placement)},
        marks_(placement_.replicas.size()) {}

  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] const std::vector<NodeIndex>& holders(CollectionIndex collection) const {
    return placement_.replicas[collection];
  }
  [[nodiscard]] bool holds(CollectionIndex collection, NodeIndex node) const {
    if (!marks_[collection].empty()) return marks_[collection][node];
    return std::binary_search(holders(collection).begin(), holders(collection).end(), node);
  }
  [[nodiscard]] NodeIndex leader(CollectionIndex collection) const {
    return placement_.leaders[collection];
  }

  void add(CollectionIndex collection, NodeIndex node);
  void remove(CollectionIndex collection, NodeIndex node);
  void set_leader(CollectionIndex collection, NodeIndex node) {
    placement_.leaders[collection] = node;
  }

  /// The cheapest replica to fetch from. It may give `bound` for what is not below that.
  [[nodiscard]] Choice provider(CollectionIndex collection, NodeIndex node,
                                double bound = endless) const;
  /// Running and fetching there. It may give `endless` for what is not below `bound`.
  [[nodiscard]] double stay_ms(const Function& function, NodeIndex node,
                               double bound = endless) const;
  /// The best of the nodes that consistency allows, if that is below `bound`.
  [[nodiscard]] Choice best_site(const Function& function, NodeIndex from,
                                 double bound = endless) const;
  /// No fetch of it costs less.
  [[nodiscard]] double least_fetch_ms(CollectionIndex collection) const {
    return instance_->tree.best_link().fetch_ms(instance_->collections[collection].size_mb);
  }

  /// A count of the steps that its answers have taken, which stands in for a clock.
  [[nodiscard]] std::uint64_t work() const { return work_; }

 private:
  const Instance* instance_;
  Placement placement_;
  std::vector<std::vector<bool>> marks_;  ///< By collection and node, once it has gained a replica.
  mutable std::uint64_t work_ = 0;
};

/// `placement` with the best schedule for it.
Plan scheduled(const Instance& instance, Placement placement);

}  // namespace sakia::impl::placement
