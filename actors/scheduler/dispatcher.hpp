#pragma once

#include "actors/attempts.hpp"
#include "actors/scheduler/autoscaler.hpp"
#include "actors/scheduler/batch_policy.hpp"
#include "actors/scheduler/executor_record.hpp"
#include "actors/scheduler/hedge_policy.hpp"
#include "actors/scheduler/held_places.hpp"
#include "actors/scheduler/parked_tasks.hpp"
#include "actors/scheduler/ready_queue.hpp"
#include "actors/scheduler/retry_policy.hpp"
#include "actors/scheduler/sharing_policy.hpp"
#include "actors/scheduler/task.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The scheduler's decisions for one app: it assigns attempts to executors and tracks which one
/// wins, and leaves the rest to its policies. Orders, reports, exits and a time go in, and `out`
/// fills. It has no clock.
class Dispatcher {
 public:
  /// What it wants done. Its owner empties these.
  struct Outbox {
    std::vector<Event> events;
    std::vector<std::pair<ExecutorId, Command>> commands;
    std::vector<ExecutorId> spawns;
    std::vector<LogNote> retries;
    std::uint64_t invocations_done = 0;
    std::uint64_t failed_attempts = 0;
    std::uint64_t lost_executors = 0;
    std::vector<PlaceClaim> claims;
  };

  /// `seed` decides the jitter. A server's app `is_service`: its executors follow its
  /// `ServiceSpec`, and its retries have a budget.
  Dispatcher(std::shared_ptr<const Plan> plan, std::size_t executors, std::uint64_t seed,
             bool is_service = false);

  /// Short invocations are shared out among so many executors, where one batch would hold them.
  void use_cores(std::size_t cores);
  /// Another shard has loaded the version, so this one starts with no place, and must claim them.
  void join(Time now);
  /// From the first, it shares its places with other shards.
  void apply(const PlaceGrant& grant, Time now);

  /// Rows of collections expire by that clock, and not by the times that it is given.
  void use_app_clock(std::function<Time()> clock) {
    if (parked_) parked_->use_app_clock(std::move(clock));
  }

  void apply(Order order, Time now);
  void apply(ExecutorId executor, Report report, Time now);
  /// An executor's actor has exited. The retry policy says which of its attempts run again, and the
  /// next `dispatch` starts another executor if one is needed.
  void on_exit(ExecutorId id, const ExecutorExit& exit, Time now);
  /// That executor begins nothing more, and goes once it is idle.
  void replace(ExecutorId id);
  /// After any number of those, and at `next_timer()`: acts on what is due and hands out work.
  void dispatch(Time now, bool store_is_tight);

  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] Time next_retry() const { return retries_.next_timer(); }
  /// The invocations that wait for an executor. A paused app has none.
  [[nodiscard]] std::size_t queued() const { return is_paused_ ? 0 : queue_.size(); }
  /// Attempts that still matter, suspended or not.
  [[nodiscard]] std::size_t running() const;

  // For a cluster.

  /// How many executors may work at once.
  [[nodiscard]] std::size_t size() const { return autoscaler_.size(); }
  /// Whether executors fail to start.
  [[nodiscard]] bool is_failing() const { return autoscaler_.is_failing(); }
  /// Its invocations that run, or wait for an executor. Suspended attempts count only where they
  /// fill an executor or keep it busy, and then as one.
  [[nodiscard]] std::size_t load() const;
  /// How long a function's attempts have taken lately.
  [[nodiscard]] Duration cost_of(FunctionIndex function) const {
    return batches_.cost_of(function);
  }
  [[nodiscard]] bool is_paused() const { return is_paused_; }
  [[nodiscard]] bool forbids_hops() const { return forbids_hops_; }
  [[nodiscard]] const Task* longest_waiting(const std::function<bool(const Task&)>& stays) const {
    return queue_.longest_waiting(stays);
  }
  /// Gives up an invocation that waits for an executor or as a writer for a replica, and
  /// `may_move`. Null for any other.
  InvocationPtr take_back(InvocationKey key);
  /// While it is held, it hands out nothing.
  void hold(bool is_held) { is_held_ = is_held; }

  Outbox out;

 private:
  void on(order::Run& run);
  void on(event::ReplicaChanged& changed) { parked_->on(std::move(changed)); }
  void on(order::Draft& draft) { parked_->on(std::move(draft)); }
  void on(const order::Rerun& rerun);
  void on(const order::MayStart& permit);
  // These three are for `SerialGroups`.
  static void on(const order::JoinGroup& /*join*/) {}
  static void on(const order::LeaveGroup& /*leave*/) {}
  static void on(const order::GroupEndsStored& /*stored*/) {}
  void on(const order::Cancel& cancel);
  void on(const order::Restrict& restriction);
  void on(event::Warm& warm);
  void on(const event::InspectRequest& inspect) const;
  void on(const event::InspectApp& inspect) const;
  void on(ExecutorId id, ExecutorRecord& executor, const report::Ready& ready);
  void on(ExecutorId id, ExecutorRecord& executor, report::Continued& continued);
  void on(ExecutorId id, ExecutorRecord& executor, const report::Stopping& stopping);
  void on(ExecutorId id, ExecutorRecord& executor, report::Returned& returned);
  void on(ExecutorId id, ExecutorRecord& executor, const report::Failed& failed);
  void on(ExecutorId id, ExecutorRecord& executor, const report::Recalled& recalled);
  void on(ExecutorId id, ExecutorRecord& executor, const report::Suspended& suspended);
  static void on(ExecutorId id, ExecutorRecord& executor, const report::Responsive& responsive);
  static void on(ExecutorId /*id*/, ExecutorRecord& /*executor*/,
                 const report::CancelSeen& /*seen*/) {}
  static void on(ExecutorId id, ExecutorRecord& executor, const report::Draining& draining);

  [[nodiscard]] const FunctionSpec& spec_of(const Task& task) const;
  /// For its first attempt.
  void enqueue(Task& task);
  /// For any attempt but a hedged one. If its function has a rate, it first waits for a permit.
  void make_ready(Task& task, ReadyQueue::Place place);
  /// Queues another attempt beside the running one, if the task may have one.
  void add_hedge(Task& task);
  void run_timers();
  void dismiss_spares();
  /// How many executors may begin work on this shard.
  [[nodiscard]] std::size_t places() const { return held_ ? held_->usable() : size(); }
  void claim_places();
  /// Tells the policies how many places it has.
  void fit_to_places();
  /// A hedged attempt must start even if the attempts that it is to overtake fill the pool.
  [[nodiscard]] std::size_t places_for(const Task& task) const {
    if (!task.is_hedge) return places();
    return 2 * (held_ ? held_->held() : size());
  }
  /// Gives none if the task must wait, and adds the executors that should start to `demands`.
  /// `is_shared` says whether any executor has a suspended attempt.
  std::optional<ExecutorId> find_executor(const Task& task, std::size_t busy, bool is_shared,
                                          Autoscaler::Demands& demands);
  void hand_out(ExecutorId id, Task& first, std::size_t busy, bool store_is_tight);
  /// Notes that the executor's first attempt has started, or that the executor is idle.
  void start_next(ExecutorId id, ExecutorRecord& executor);
  /// Takes back what it has not begun, and ends its inline chain.
  void interrupt(ExecutorId id, ExecutorRecord& executor);

  /// An attempt that was taken from its executor has ended with `commit`, or failed if that is
  /// null. Returns its task, unless it does not count.
  Task* end_attempt(ExecutorId id, ExecutorRecord& executor, const AssignedAttempt& attempt,
                    Commit* commit);
  /// Forgets that an attempt was on an executor. Returns its task, unless it was cancelled.
  Task* detach(ExecutorId id, const AssignedAttempt& attempt);
  /// The task's last attempt does not count, and it runs as soon as it can.
  void requeue(Task& task);
  void fail(Task& task, const std::string& cause, bool is_fatal);
  /// No executor of that pool starts.
  void fail_all(PoolIndex pool, const std::string& cause);
  void give_up(Task& task, std::string error);
  /// Forgets a task, and cancels its remaining attempts.
  void erase(Task& task);

  std::shared_ptr<const Plan> plan_;
  Time now_;
  TaskMap tasks_;
  ExecutorMap executors_;
  ReadyQueue queue_;
  Autoscaler autoscaler_;
  RetryPolicy retries_;
  HedgePolicy hedges_;
  BatchPolicy batches_;
  SharingPolicy sharing_;
  std::optional<HeldPlaces> held_;  ///< Set if other shards run the version too.
  std::size_t cores_ = 1;
  Time host_at_ = never;                 ///< When a task stops waiting for an executor of its own.
  std::unique_ptr<ParkedTasks> parked_;  ///< Null if the app has no collections.
  bool work_waits_ = false;              ///< For want of an executor.
  bool is_paused_ = false;
  bool is_held_ = false;
  bool forbids_hops_ = false;
};

}  // namespace sakia::impl
