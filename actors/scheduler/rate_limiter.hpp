#pragma once

#include "actors/scheduler/fair_locks.hpp"
#include "actors/scheduler/gate_recorder.hpp"
#include "core/plan.hpp"

#include <map>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

/// Spaces the attempts of functions that have a `rate`, for all versions of an app and all nodes.
///
/// Each attempt needs a permit, and a function has one permit out at a time. The wait for the next
/// counts from when that attempt has started. Otherwise attempts would gather while executors are
/// busy or starting, and then all start at once. It has no clock.
///
/// On a server the spacing outlasts a restart. A fast rate simply waits one interval then. For a
/// slow one that would be too long, so each permit is stored before it goes out, and each start
/// after.
class RateLimiter {
 public:
  /// For `GateRecorder::record_start`.
  struct Record {
    std::string app;
    std::string function;
    Time time;
    std::shared_ptr<bool> is_stored{};  ///< If set, a permit waits until it is true.
  };

  /// On a server, before anything else of the version.
  void add(Incarnation version, std::shared_ptr<const Plan> plan, const GateHistory& history,
           Time now);
  /// Reads a dispatcher's events, with those of its remote tasks, and takes out those about
  /// permits.
  void sift(Incarnation version, const Plan& plan, std::vector<Event>& events, Time now);
  void cancel(Incarnation version, const order::Cancel& cancel, Time now);
  /// The version's dispatcher is gone.
  void remove(Incarnation version, Time now);

  /// Those that may start an attempt now.
  std::vector<NodeInvocation> take_permits(Time now);
  [[nodiscard]] Time next_timer() const;

  std::vector<Record> records;  ///< Its owner stores these in order, and empties it.

 private:
  void ask(Incarnation version, const Plan& plan, const event::WantsStart& wants, Time now);
  void on_started(const NodeInvocation& who, Rate rate, Time now);
  /// `who` no longer waits. If it had the permit, that counts as used at that time.
  void leave(const NodeInvocation& who, Time used_at);
  /// For one that has a permit. Null if its function's starts are not stored.
  Record* add_record(const NodeInvocation& who, Time time);

  FairLocks locks_;
  std::map<Incarnation, std::shared_ptr<const Plan>> served_;
  std::map<NodeInvocation, std::shared_ptr<bool>> storing_;  ///< Permits that wait for a record.
};

}  // namespace sakia::impl
