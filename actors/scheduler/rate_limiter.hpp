#pragma once

#include "actors/scheduler/fair_locks.hpp"
#include "core/plan.hpp"

#include <vector>

namespace sakia::impl {

/// Spaces the attempts of functions that have a `rate`, for all versions of an app and all nodes.
///
/// Each attempt needs a permit, and a function has one permit out at a time. The wait for the next
/// counts from when that attempt has started. Otherwise attempts would gather while executors are
/// busy or starting, and then all start at once. It has no clock.
class RateLimiter {
 public:
  /// Reads a dispatcher's events, with those of its remote tasks, and takes out the `WantsStart`.
  void sift(Incarnation version, const Plan& plan, std::vector<Event>& events, Time now);
  /// The `not_before` of resumed work says until when its last run may have started an attempt.
  void on_run(const Plan& plan, const order::Run& run);
  void cancel(Incarnation version, const order::Cancel& cancel, Time now);
  /// The version's dispatcher is gone.
  void remove(Incarnation version, Time now);

  /// Those that may start an attempt now.
  std::vector<NodeInvocation> take_permits(Time now) { return locks_.grant(now); }
  [[nodiscard]] Time next_timer() const { return locks_.next_timer(); }

 private:
  void ask(Incarnation version, const Plan& plan, const event::WantsStart& wants, Time now);
  void on_started(const NodeInvocation& who, Rate rate, Time now);

  FairLocks locks_;
};

}  // namespace sakia::impl
