#pragma once

#include "actors/scheduler/fair_locks.hpp"
#include "core/plan.hpp"

#include <deque>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

/// Decides whose turn it is in each group of each `serial` function. It goes by the names of the
/// app and the function, so all versions of an app share its order. Each version's engine has a
/// `GroupTurns`, which asks it. It has no clock.
class SerialGroups {
 public:
  /// An attempt that has been cancelled, or lost with its engine, ends within `time_to_stop`.
  explicit SerialGroups(Duration time_to_stop) : time_to_stop_{time_to_stop} {}

  /// No group of that app starts anything until then.
  void hold(const std::string& app, Time until, Time now);
  void join(Incarnation version, const Plan& plan, const order::JoinGroup& join);
  void leave(Incarnation version, const order::LeaveGroup& leave, Time now);
  void on_stored(Incarnation version, const order::GroupEndsStored& stored);
  /// The version's engine is gone. Returns by when the attempts that it has cancelled have ended.
  Time remove(Incarnation version, Time now);

  /// Those whose turn has come.
  std::vector<NodeInvocation> take_turns(Time now) { return locks_.grant(now); }
  [[nodiscard]] Time next_timer() const { return locks_.next_timer(); }

 private:
  struct Version {
    std::deque<std::string> unsaved;  ///< The locks that it has reserved, oldest first.
    Time cancelled_until;
  };

  Duration time_to_stop_;
  FairLocks locks_;
  std::map<std::string, Time> holds_;  ///< By app.
  std::map<Incarnation, Version> versions_;
};

}  // namespace sakia::impl
