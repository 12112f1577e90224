#pragma once

#include "actors/attempts.hpp"
#include "actors/scheduler/task.hpp"
#include "core/plan.hpp"
#include "core/retry_budget.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <string>

namespace sakia::impl {

/// Decides whether an invocation gets another attempt, and when. It holds the tasks that are
/// backing off, and a service's retry budget. It has no clock.
class RetryPolicy {
 public:
  struct Verdict {
    bool retries = false;
    std::string text;  ///< A line for the log if it retries, and otherwise the invocation's error.
  };

  /// `plan` must outlive it. `seed` decides the jitter.
  RetryPolicy(const Plan& plan, std::uint64_t seed, bool has_budget);

  /// Whether an attempt that was lost with its executor counts as failed. If not, it runs again at
  /// once, under the same number.
  [[nodiscard]] bool is_charged(const Task& task, ExecutorExit::Role role) const;
  /// For a task whose failed attempt has left its executor. If it retries, the task is backing off,
  /// unless it has a hedged attempt.
  Verdict on_failure(Task& task, const std::string& cause, bool is_fatal, Time now);
  /// Whether a running task may have a second attempt beside its first. If so, the budget has paid.
  bool allow_hedge(const Task& task, Time now);
  /// Before an attempt is handed out, and after one has won.
  void on_start(const Task& task);
  void on_success(const Task& task);

  void delay(Task& task, Time until) { task.backoff = delayed_.emplace(until, &task); }
  /// Delays it until it is removed.
  void hold(Task& task) { delay(task, never); }
  [[nodiscard]] static bool is_held(const Task& task) {
    return task.backoff && (*task.backoff)->first == never;
  }
  /// Does nothing if the task is not delayed.
  void remove(Task& task);
  /// Removes a task whose delay is over. Null if there is none.
  Task* take_due(Time now);
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] const std::multimap<Time, Task*>& delayed() const { return delayed_; }

 private:
  /// Whether the budget pays when the backoff ends. A route's retry has paid at the failure.
  [[nodiscard]] bool pays_when_due(const Task& task) const;
  Duration backoff(const FunctionSpec& spec, std::uint32_t attempts);

  const Plan& plan_;
  std::optional<RetryBudget> budget_;
  std::multimap<Time, Task*> delayed_;
  std::minstd_rand jitter_;
};

}  // namespace sakia::impl
