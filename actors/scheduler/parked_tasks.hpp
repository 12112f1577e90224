#pragma once

#include "actors/scheduler/snapshot_read_gate.hpp"
#include "actors/scheduler/task.hpp"
#include "core/plan.hpp"

#include <algorithm>
#include <memory>
#include <set>
#include <vector>

namespace sakia::impl {

/// The tasks that wait until the `SnapshotReadGate` lets them read their collections.
class ParkedTasks {
 public:
  /// It adds to `events`, which are for the engine. Both must outlive it.
  ParkedTasks(const Plan& plan, std::vector<Event>& events)
      : plan_{plan}, read_gate_{plan, events} {}
  ParkedTasks(const ParkedTasks&) = delete;

  void use_app_clock(std::function<Time()> clock) { read_gate_.use_app_clock(std::move(clock)); }
  void on(event::ReplicaChanged changed);
  void on(order::Draft draft) { read_gate_.on(std::move(draft)); }

  /// Whether the task may start. If not, it is parked.
  bool admit(Task& task, Time now);
  /// The snapshots for an admitted task's next attempt. Null if its function has no collections.
  [[nodiscard]] std::shared_ptr<const Views> views(const Task& task, Time now) const;
  /// Whether an attempt counts, which has ended with `commit`, or failed if that is null. If it may
  /// have read stale rows it does not, and its task is parked.
  bool accept(Task& task, const Views& views, Commit* commit);
  /// Such a task holds up its collection's lone writers, so it must not wait for a long copy.
  [[nodiscard]] bool is_writer_without_replica(const Task& task) const;
  void remove(const Task& task) { parked_.erase(task.key()); }

  /// Removes the tasks that may start by now.
  std::vector<Task*> take_admitted(TaskMap& tasks, Time now);
  [[nodiscard]] Time next_timer() const { return std::min(check_at_, read_gate_.next_timer()); }

 private:
  const Plan& plan_;
  SnapshotReadGate read_gate_;
  std::set<InvocationKey> parked_;
  Time check_at_ = never;
};

}  // namespace sakia::impl
