#pragma once

#include "buckets/work.hpp"

#include <functional>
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
/// Announced keys are in doubt in the same way, until the table after that is settled.
///
/// A strong row is gone only once its leader has erased it. A reader that meets one which has
/// expired by this node's clock waits for that, and so never disagrees with a reader on another
/// node.
class SnapshotReadGate {
 public:
  /// What the gate knows of one invocation.
  struct ReadTicket {
    /// Keeps the function's collections watched. Null before the first `admit`.
    std::shared_ptr<const void> use;
    std::uint64_t watch = 0;  ///< It may read only snapshots that follow this `event::Watch`.
    bool has_looked = false;
    std::optional<RowTable> prepared;  ///< These two are as of that look.
    std::optional<RowTable> announced;
    std::uint64_t settled = 0;  ///< The replica's count, once they are settled.
    bool must_wait = false;     ///< For that, and for `swept_until`.
    bool has_waited = false;
    std::optional<Time> swept_until;  ///< The rows that have expired by then must be erased.
  };

  /// It adds to `events`, which are for the engine. Both must outlive it.
  SnapshotReadGate(const Plan& plan, std::vector<Event>& events);

  void use_app_clock(std::function<Time()> clock) { app_clock_ = std::move(clock); }

  /// More may be admitted after it.
  void on(event::ReplicaChanged changed);
  void on(order::Draft draft) { tables_[draft.collection].draft = std::move(draft.table); }

  /// Whether it may start. If not, ask again after a change, or in a while.
  bool admit(const Invocation& invocation, ReadTicket& ticket, Time now);
  [[nodiscard]] std::shared_ptr<const Views> views(const Invocation& invocation,
                                                   const ReadTicket& ticket, Time now) const;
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
  [[nodiscard]] Time app_time(Time now) const { return app_clock_ ? app_clock_() : now; }

  const Plan& plan_;
  std::vector<Event>& events_;
  std::function<Time()> app_clock_;
  std::vector<Table> tables_;                      ///< By collection.
  std::vector<std::shared_ptr<const void>> uses_;  ///< By function. Its tickets share it.
  std::uint64_t last_watch_ = 0;
  Time sweep_at_ = never;
};

}  // namespace sakia::impl
