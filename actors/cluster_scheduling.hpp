// What passes between the scheduler and the router, in a cluster.
#pragma once

#include "buckets/store/segment.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

namespace sakia::impl {

/// What the scheduler tells the router.
namespace to_router {

/// An invocation that was taken out of the queue: see `Task::may_move`.
struct Dequeued {
  InvocationPtr invocation;
  Time queued_at;
};
/// An invocation that the router has had is over: it has ended here, or was cancelled.
struct Released {
  InvocationKey key;
};

}  // namespace to_router

/// An `order::Run` has inputs on other nodes. An `Event` is one of a remote task, or a commit whose
/// objects have overflowed.
using Referral = std::variant<order::Run, to_router::Dequeued, to_router::Released, order::Rerun,
                              order::MayStart, event::InspectRequest, event::InspectApp, Event>;

/// A copy of the `Dispatcher`'s figures.
struct SchedulerStatus {
  std::size_t load = 0;
  std::size_t running = 0;
  std::size_t queued = 0;
  bool is_failing = false;
  bool is_paused = false;
  bool forbids_hops = false;
  /// Set if an invocation that may leave has waited too long: when the oldest was queued.
  std::optional<Time> overdue_since;
  std::vector<Duration> costs;  ///< By function. Only for an app with collections.
  // Which of the router's commands these figures include.
  std::uint64_t commands_seen = 0;
  std::int64_t load_ordered = 0;  ///< Their `order::Run`s, less their `order::Cancel`s.
};

struct SchedulerReport {
  std::vector<Referral> referrals;
  SchedulerStatus status;
};

/// What the router tells the scheduler.
namespace to_scheduler {

/// Which queued invocations may go to another node.
struct Policy {
  /// Whether the invocation is better off waiting here, where its collections are.
  [[nodiscard]] bool keeps(const FunctionPlan& function, const Invocation& invocation,
                           bool executors_fail) const {
    if (function.collections.empty() || !takes_work || executors_fail) return false;
    return invocation.needs_draft || has_tree;
  }
  friend bool operator==(const Policy&, const Policy&) = default;

  Duration forward_after = Duration::max();
  bool takes_work = true;
  bool has_tree = false;
  bool is_overflowing = false;  ///< Objects are on their way to PostgreSQL.
};
/// Dequeue up to so many overdue invocations, oldest first.
struct DequeueOverdue {
  std::size_t count = 0;
};
/// Dequeue that remote task, if it may move.
struct Dequeue {
  InvocationKey key;
};

}  // namespace to_scheduler

struct RouterCommand {
  /// An `Order` is for the dispatcher, and an `Event` for the engine.
  using Body = std::variant<Order, Event, to_scheduler::Policy, to_scheduler::DequeueOverdue,
                            to_scheduler::Dequeue>;

  Body body;
  std::uint64_t reports_seen = 0;  ///< When the router decided this.
};

/// False if the bytes of any of them are on another node.
inline bool is_local(std::span<const ObjectPtr> objects) {
  return std::ranges::none_of(objects, [](const ObjectPtr& object) {
    return object->payload().block() && object->payload().block()->is_remote();
  });
}

/// The invocation that an event of the dispatcher is about.
inline InvocationKey invocation_of(const Event& event) {
  if (const auto* e = std::get_if<event::Committed>(&event)) return e->key;
  if (const auto* e = std::get_if<event::Continued>(&event)) return e->to->key();
  if (const auto* e = std::get_if<event::Started>(&event)) return e->key;
  if (const auto* e = std::get_if<event::WantsStart>(&event)) return e->key;
  if (const auto* e = std::get_if<event::PermitLost>(&event)) return e->key;
  if (const auto* e = std::get_if<event::GaveUp>(&event)) return e->invocation->key();
  return {};
}

}  // namespace sakia::impl
