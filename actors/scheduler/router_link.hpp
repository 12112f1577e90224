#pragma once

#include "actors/cluster_scheduling.hpp"
#include "actors/scheduler/dispatcher.hpp"
#include "buckets/store/store.hpp"

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

/// Stands around a `Dispatcher` in a cluster. Work that stays on this node passes straight through,
/// and costs the router one report a millisecond. All else is **referred** to the router: inputs
/// that must be fetched, invocations that have waited too long, and other nodes' tasks.
///
/// The router's commands cross the engine's orders, so this class has the last word: once it has
/// released an invocation, it drops whatever the router still says about it.
class RouterLink {
 public:
  RouterLink(Dispatcher& dispatcher, std::shared_ptr<const Plan> plan,
             std::shared_ptr<const AppStore> store)
      : dispatcher_{dispatcher}, plan_{std::move(plan)}, store_{std::move(store)} {}

  /// From the engine.
  void apply(Order order, Time now);
  void apply(RouterCommand command, Time now);
  /// In place of the dispatcher's. Its `out.events` are then those for the engine.
  void dispatch(Time now, bool store_is_tight);
  /// After `dispatch`: a message for the router, if one is due.
  std::optional<SchedulerReport> take_report(Time now);
  /// When to call those two again.
  [[nodiscard]] Time next_timer() const;
  /// Whether another node may have an attempt of a function with `serial`, `rate` or
  /// `side_effects`.
  [[nodiscard]] bool may_run_elsewhere() const;

 private:
  struct Referred {
    FunctionIndex function = 0;
    std::uint64_t report = 0;  ///< The number of the one that first names it.
  };

  void refer(InvocationKey key, FunctionIndex function, Referral referral);
  void release(const order::Cancel& cancel);
  /// Null if the router did not have that invocation, or decided before it was referred again.
  Referred* find(InvocationKey key, std::uint64_t reports_seen);
  void apply(Order order, std::uint64_t reports_seen, Time now);
  void apply(Event event, std::uint64_t reports_seen);
  void dequeue_overdue(std::size_t count, Time now);
  /// Returns true if it has taken an event of the dispatcher for the router.
  bool divert(Event& event);
  [[nodiscard]] bool has_overflowed(const Commit& commit) const;
  [[nodiscard]] const Task* longest_waiting(Time now) const;

  Dispatcher& dispatcher_;
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<const AppStore> store_;
  to_scheduler::Policy policy_;
  std::map<InvocationKey, Referred> referred_;
  std::vector<Event> from_router_;  ///< For the engine.
  std::vector<Referral> unsent_;
  SchedulerStatus told_;  ///< In the last report.
  std::uint64_t report_count_ = 0;
  std::uint64_t command_count_ = 0;
  std::int64_t load_ordered_ = 0;
  bool owes_answer_ = false;  ///< The router waits for the effect of a command.
  Time report_at_ = never;
  Time overdue_at_ = never;  ///< Of the invocation that has waited longest.
};

}  // namespace sakia::impl
