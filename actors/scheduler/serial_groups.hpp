#pragma once

#include "actors/scheduler/fair_locks.hpp"
#include "actors/scheduler/group_sharing.hpp"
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
  explicit SerialGroups(Duration time_to_stop, std::uint64_t last_claim = 0)
      : time_to_stop_{time_to_stop}, sharing_{locks_, last_claim} {}
  SerialGroups(const SerialGroups&) = delete;

  /// No group of that app starts anything until then.
  void hold(const std::string& app, Time until, Time now);
  void join(Incarnation version, const Plan& plan, const order::JoinGroup& join);
  void leave(Incarnation version, const order::LeaveGroup& leave, Time now);
  void on_stored(Incarnation version, const order::GroupEndsStored& stored);
  /// The version's engine is gone. Returns by when the attempts that it has cancelled have ended.
  Time remove(Incarnation version, Time now);

  /// Those whose turn has come.
  std::vector<NodeInvocation> take_turns(Time now) { return sharing_.grant(now); }
  [[nodiscard]] Time next_timer() const { return sharing_.next_timer(); }
  /// For the groups that have a line on another shard too.
  GroupSharing& sharing() { return sharing_; }

 private:
  struct Version {
    std::deque<std::string> unsaved;  ///< The locks that it has reserved, oldest first.
    Time cancelled_until;
  };

  Duration time_to_stop_;
  FairLocks locks_;
  GroupSharing sharing_;
  std::map<std::string, Time> holds_;  ///< By app.
  std::map<Incarnation, Version> versions_;
};

}  // namespace sakia::impl
