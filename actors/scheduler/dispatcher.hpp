#pragma once

#include "actors/attempts.hpp"
#include "actors/scheduler/executor_pool.hpp"
#include "actors/scheduler/ready_queue.hpp"
#include "actors/scheduler/warm_latency.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"
#include "core/retry_budget.hpp"
#include "executor/executor_kind.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// The scheduler's decisions for one app: where and when each attempt runs, which one wins, and
/// what follows a failure. Orders, reports and a time go in, and `out` fills; it has no clock.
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
  };

  /// `seed` decides the jitter. A server's app `is_service`: its executors follow its
  /// `ServiceSpec`, and its retries have a budget.
  Dispatcher(std::shared_ptr<const Plan> plan, std::size_t executors, std::uint64_t seed,
             bool is_service = false);

  /// Short invocations are shared out among so many executors, where one batch would hold them.
  void use_cores(std::size_t cores) { cores_ = std::min(cores, size_); }
  /// For an app with collections, before any order.
  void use(std::shared_ptr<CollectionAccess> access);

  void apply(Order order, Time now);
  void apply(ExecutorId executor, Report report, Time now);
  /// After any number of those, and at `next_timer()`: acts on what is due and hands out work.
  void dispatch(Time now, bool store_is_tight);

  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] Time next_retry() const;
  /// Those that wait for an executor, as a paused app's do not.
  [[nodiscard]] std::size_t queued() const { return is_paused_ ? 0 : queue_.size(); }
  [[nodiscard]] std::size_t running() const;

  // For a cluster.

  /// How many attempts may run at once.
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Whether executors fail to start.
  [[nodiscard]] bool is_failing() const {
    return std::ranges::any_of(pools_, &ExecutorPool::is_failing);
  }
  /// Its invocations that run, or wait for an executor.
  [[nodiscard]] std::size_t load() const { return tasks_.size() - backoffs_.size(); }
  /// How long a function's attempts have taken lately.
  [[nodiscard]] Duration cost_of(FunctionIndex function) const { return costs_[function]; }
  [[nodiscard]] bool is_paused() const { return is_paused_; }
  [[nodiscard]] bool forbids_hops() const { return forbids_hops_; }
  [[nodiscard]] const Task* longest_waiting(const std::function<bool(FunctionIndex)>& stays) const {
    return queue_.longest_waiting(stays);
  }
  /// Gives up an invocation that waits for its first attempt. Null for any other.
  InvocationPtr take_back(InvocationKey key);
  /// While it is held, it hands out nothing.
  void hold(bool is_held) { is_held_ = is_held; }

  Outbox out;

 private:
  /// Short invocations go to an executor together, up to the cost of a few wake-ups.
  static constexpr Duration batch_time = std::chrono::microseconds{100};
  /// Less work than this is not worth another core's waking.
  static constexpr Duration wake_time = std::chrono::microseconds{10};

  struct Attempt {
    Ticket ticket = 0;
    FunctionIndex first_function = 0;  ///< As it was handed out, before any hops in place.
    bool holds_place = true;           ///< Under that function's `max_concurrency`.
    Task* task = nullptr;              ///< Null once it has lost.
    std::shared_ptr<const Views> views{};
  };

  struct Executor {
    std::deque<Attempt> attempts;  ///< The first is running.
    Ticket last_ticket = 0;
    Time running_since;
    Time kill_at = never;    ///< The first attempt's timeout, or its grace if it has lost.
    Time recall_at = never;  ///< For the others.
    Time hedge_at = never;   ///< When the first attempt is late, by `timeout = "auto"`.
    std::uint64_t ended_count = 0;
    bool awaits_warm =
        false;  ///< Its first attempt is late, and a hedged attempt is still to start.
    bool is_dismissed = false;  ///< It is dying because it is not needed.
    bool is_preempted = false;
    bool is_dying = false;
    /// It is dying of another attempt's or nobody's fault, so the running one is not charged.
    bool runs_bystander = false;
  };

  void on(order::Run& run);
  void on(const order::Rerun& rerun);
  void on(const order::Cancel& cancel);
  void on(const order::Restrict& restriction);
  void on(event::Warm& warm);
  void on(const event::InspectRequest& inspect) const;
  void on(const event::InspectApp& inspect) const;
  void on(ExecutorId id, Executor& executor, const report::Ready& ready);
  void on(ExecutorId id, Executor& executor, report::Continued& continued);
  void on(ExecutorId id, Executor& executor, const report::Retiring& retiring);
  void on(ExecutorId id, Executor& executor, report::Returned& returned);
  void on(ExecutorId id, Executor& executor, const report::Failed& failed);
  void on(ExecutorId id, Executor& executor, const report::Recalled& recalled);
  void on(ExecutorId id, Executor& executor, const report::Gone& gone);

  [[nodiscard]] const FunctionSpec& spec_of(const Task& task) const;
  [[nodiscard]] RequestActivity::Invocation describe(const Task& task) const;
  ExecutorPool& pool_of(ExecutorId id) {
    return pools_.at(runs_javascript(id) ? javascript_pool : native_pool);
  }
  /// Tells the pools how many executors to keep.
  void adjust_pools();
  void end_warming(const std::string& failure);
  void on_failed_start(ExecutorId id, const std::string& cause);
  void dismiss_spares();
  /// Takes the running attempt, which has ended, from its executor.
  Attempt pop_ended(ExecutorId id, Executor& executor);
  /// Queues another attempt beside the running one, if it may have one.
  void add_hedge(Task& task);
  void overtake_late();
  /// `promised` idle executors are to go to other hedged attempts.
  bool should_await_warm(ExecutorId id, const Executor& late, std::size_t promised);
  void ring_timers();
  /// For its first attempt.
  void enqueue(Task& task);
  /// Parks it, unless its collections can be read.
  bool admit(Task& task);
  void unpark();
  /// As `detach`, but null too if the attempt's reads do not count. It failed if `commit` is null.
  Task* judge(ExecutorId id, const Attempt& attempt, Commit* commit);
  void hand_out(ExecutorId id, Task& first, std::size_t free_cores, bool store_is_tight);
  [[nodiscard]] bool may_batch(const Task& task) const;
  /// Starts the clocks of the executor's first attempt, or makes the executor idle.
  void start_next(ExecutorId id, Executor& executor);
  void kill(ExecutorId id, Executor& executor, command::Kill why = {});
  /// Why an attempt is killed at its executor's `kill_at`.
  [[nodiscard]] command::Kill overdue(const Attempt& attempt) const;

  /// Undoes the books on an attempt that has left its executor. Returns its task, unless it lost.
  Task* detach(ExecutorId id, const Attempt& attempt);
  /// The attempt does not count, and its task runs as soon as it can.
  void hand_back(ExecutorId id, const Attempt& attempt);
  void fail(Task& task, const std::string& cause, bool fatal);
  void give_up(Task& task, std::string error);
  /// Forgets a task. Its remaining attempts have lost.
  void erase(Task& task);

  std::shared_ptr<const Plan> plan_;
  Time now_;
  RecycledMap<InvocationKey, Task> tasks_;
  ReadyQueue queue_;
  std::size_t size_;
  std::size_t cores_ = 1;
  std::array<ExecutorPool, 2> pools_;
  std::optional<RetryBudget> budget_;  ///< Of a service.
  std::optional<event::Warm> warming_;
  std::map<FunctionIndex, WarmLatency> latencies_;  ///< Of those with `timeout = "auto"`.
  std::map<ExecutorId, Executor> executors_;        ///< From `Ready` to `Gone`.
  std::multimap<Time, Task*> backoffs_;
  std::vector<Duration> costs_;  ///< By function: how long it takes, by its last runs.
  bool work_waits_ = false;      ///< For want of an executor.
  bool is_paused_ = false;
  bool is_standby_ = false;
  bool is_held_ = false;
  bool forbids_hops_ = false;
  std::minstd_rand jitter_;
  std::unique_ptr<SnapshotReadGate> read_gate_;  ///< Null if the app has no collections.
  std::set<InvocationKey> parked_;
  Time unpark_at_ = never;
};

}  // namespace sakia::impl
