#pragma once

#include "buckets/work.hpp"

#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

/// Decides when an invocation with collections may start, which snapshots its attempts read, and
/// whether what they read counts. It hears of replicas through the engine; see
/// buckets/collections/replica_messages.hpp.
///
/// A strong replica has every acknowledged write while its lease holds, though the last may only be
/// prepared. So a reader looks once, under the lease. If nothing is prepared then, the stable table
/// is right from there on. Otherwise it is right for the keys in which the two agree, and for all
/// keys once the prepared table is settled.
class SnapshotReadGate {
 public:
  /// What the gate knows of one invocation.
  struct ReadTicket {
    /// Keeps the function's collections watched. Null before the first `admit`.
    std::shared_ptr<const void> use;
    std::uint64_t watch = 0;  ///< It may read only snapshots that follow this `event::Watch`.
    bool has_looked = false;
    std::optional<RowTable> prepared;  ///< As of that look.
    std::uint64_t settled = 0;
    bool must_wait = false;  ///< Until `prepared` is settled.
  };

  /// It adds to `events`, which are for the engine. Both must outlive it.
  SnapshotReadGate(const Plan& plan, std::vector<Event>& events);

  /// More may be admitted after it.
  void on(event::ReplicaChanged changed);
  void on(order::Draft draft) { tables_[draft.collection].draft = std::move(draft.table); }

  /// Whether it may start. If not, ask again after a change, or in a while.
  bool admit(const Invocation& invocation, ReadTicket& ticket, Time now);
  [[nodiscard]] std::shared_ptr<const Views> views(const Invocation& invocation,
                                                   const ReadTicket& ticket) const;
  /// Call it as an attempt ends, with null if it failed. Adds stamps to the commit's reads. Returns
  /// false if the attempt may have read what is stale, and the invocation must be admitted again.
  bool judge(const Invocation& invocation, ReadTicket& ticket, const Views& views,
             Commit* commit) const;

  /// Ends the watches that have gone unused, so that the node may drop those replicas.
  void ring_timers(Time now);
  [[nodiscard]] Time next_timer() const { return sweep_at_; }

 private:
  struct Table {
    std::shared_ptr<const ReplicaSnapshot> snapshot;
    std::shared_ptr<const RowTable> draft;
    std::uint64_t first_watch = 0;  ///< The one that began the present watch. 0 if it has none.
    Time used_at;
  };

  void begin(const Invocation& invocation, ReadTicket& ticket, Time now);
  /// Whether it writes to a strong collection that this node's engine leads.
  [[nodiscard]] bool runs_on_draft(const Invocation& invocation) const;
  [[nodiscard]] bool is_unsettled(const FunctionPlan& function, const ReadTicket& ticket) const;

  const Plan& plan_;
  std::vector<Event>& events_;
  std::vector<Table> tables_;                      ///< By collection.
  std::vector<std::shared_ptr<const void>> uses_;  ///< By function. Its tickets share it.
  std::uint64_t last_watch_ = 0;
  Time sweep_at_ = never;
};

}  // namespace sakia::impl
