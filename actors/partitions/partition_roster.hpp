// Decides which partitions of other nodes a home must adopt. No clock, thread or I/O.
#pragma once

#include "core/ids.hpp"

#include <map>
#include <set>
#include <vector>

namespace sakia::impl {

/// Each partition that has no claim in etcd is adopted once. `others` is as in `AppStorage`: it
/// begins with the partitions that were open or claimed at the takeover.
class PartitionRoster {
 public:
  using Claims = std::map<PartitionId, NodeId>;

  /// Takes all the app's claims, and adds new partitions to `others`. Returns those whose adoption
  /// must begin now.
  std::vector<PartitionId> see(const Claims& claims, std::set<PartitionId>& others) {
    for (const auto& [id, node] : claims) {
      if (!unclaimed_.contains(id)) others.insert(id);
    }
    std::vector<PartitionId> orphans;
    for (const PartitionId id : others) {
      if (claims.contains(id)) {
        claimed_.insert(id);
      } else if (being_adopted_.insert(id).second) {
        if (!claimed_.contains(id)) unclaimed_.insert(id);
        orphans.push_back(id);
      }
    }
    return orphans;
  }

  /// Its requests are the home's now.
  void on_adopted(PartitionId id, std::set<PartitionId>& others) {
    others.erase(id);
    claimed_.erase(id);
    being_adopted_.erase(id);
  }

 private:
  std::set<PartitionId> claimed_;  ///< Those of `others` whose claims have been seen.
  std::set<PartitionId> being_adopted_;
  /// Closed before a claim was seen, which may yet come. They were all open at the takeover.
  std::set<PartitionId> unclaimed_;
};

}  // namespace sakia::impl
