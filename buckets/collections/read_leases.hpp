#pragma once

#include "buckets/collections/notes.hpp"

#include <map>
#include <optional>

namespace sakia::impl {

/// Until when other nodes may read their strong replicas without asking. A write must wait for each
/// such node to prepare it, or for that node's lease to end.
class ReadLeases {
 public:
  /// With `has_history`, leases from the app's previous coordinator may still hold.
  explicit ReadLeases(bool has_history) : inherited_until_{has_history ? never : Time{}} {}

  void grant(NodeId node, Time now) { granted_[node] = now + read_lease; }
  /// The node is out of reach. If it `may_read` a strong replica, its lease must run out.
  void on_down(NodeId node, bool may_read) {
    const auto lease = granted_.extract(node);
    if (lease && may_read) unreachable_[node] = lease.mapped();
  }

  [[nodiscard]] std::optional<Time> of(NodeId node) const {
    const auto found = granted_.find(node);
    return found == granted_.end() ? std::nullopt : std::optional{found->second};
  }
  /// The leases that still hold on nodes that are out of reach.
  const std::map<NodeId, Time>& unreachable(Time now) {
    std::erase_if(unreachable_, [&](const auto& lease) { return lease.second <= now; });
    return unreachable_;
  }
  /// Whether the previous coordinator's leases have ended. The first call starts the wait, so make
  /// it only once this node is sure that it is the coordinator.
  bool have_inherited_ended(Time now) {
    if (inherited_until_ == never) inherited_until_ = now + read_lease;
    return inherited_until_ <= now;
  }

 private:
  std::map<NodeId, Time> granted_;
  std::map<NodeId, Time> unreachable_;
  Time inherited_until_;
};

}  // namespace sakia::impl
