#pragma once

#include "buckets/collections/replica_store.hpp"
#include "buckets/work.hpp"

#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

/// A dispatcher's way with collections: when an invocation may start, what its attempts read, and
/// whether that counts.
///
/// A strong replica has every acknowledged write while its lease holds, though the last may only be
/// prepared. So a reader looks once, under the lease. If nothing is prepared then, the stable table
/// is right from there on. Otherwise it is right for the keys in which the two agree, and for all
/// once the prepared one is settled.
class SnapshotReadGate {
 public:
  /// What it knows of one invocation.
  struct ReadTicket {
    std::vector<std::shared_ptr<Replica>> replicas;  ///< As in `FunctionPlan::collections`.
    Replica* strong = nullptr;
    bool has_looked = false;
    std::optional<RowTable> prepared;  ///< As of then.
    std::uint64_t settled = 0;
    bool must_wait = false;  ///< For that.
  };

  /// `plan` must outlive it. `on_change` is called when more may be admitted.
  SnapshotReadGate(const Plan& plan, std::shared_ptr<CollectionAccess> access,
                   ReplicaStore::Bell on_change);

  /// Whether it may start. If not, ask again after a change, or in a while.
  bool admit(const Invocation& invocation, ReadTicket& read_ticket);
  [[nodiscard]] std::shared_ptr<const Views> views(const Invocation& invocation,
                                                   const ReadTicket& read_ticket) const;
  /// As an attempt ends, with null if it failed. Completes the commit. Returns false if the attempt
  /// may have read what is stale, and the invocation must be admitted again.
  bool judge(const Invocation& invocation, ReadTicket& read_ticket, const Views& views,
             Commit* commit) const;

 private:
  /// Whether it writes a strong collection that this node's engine leads.
  [[nodiscard]] bool runs_on_draft(const Invocation& invocation) const;

  const Plan& plan_;
  const std::shared_ptr<CollectionAccess> access_;
  const std::shared_ptr<ReplicaStore::Bell> bell_;
  bool is_listening_ = false;
};

}  // namespace sakia::impl
