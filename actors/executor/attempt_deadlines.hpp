#pragma once

#include "actors/attempts.hpp"
#include "actors/executor/suspended_deadlines.hpp"
#include "core/clock.hpp"
#include "core/plan.hpp"

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The deadlines of one executor's attempts, and which attempt is to blame when its process ends.
/// The executor's actor shows it each command and report. It has no clock.
class AttemptDeadlines {
 public:
  /// `plan` must outlive it.
  explicit AttemptDeadlines(const Plan& plan) : plan_{plan} {}

  void assign(const std::vector<Assignment>& assignments, Time now);
  /// A cancelled attempt has `limits::lost_attempt_time` to return.
  void cancel(Ticket ticket, Time now);
  /// Before the report goes to the scheduler. It may change a `Recalled`.
  void apply(Report& report, Time now);
  /// The executor waits for the answer to that attempt's look-up, and the others' clocks stop.
  void begin_look_up(Ticket asker, Time now) { suspended_.begin_look_up(asker, now); }
  void end_look_up(Time now);

  [[nodiscard]] Time next_timer() const;
  /// Returns true if the executor must be stopped.
  bool expire(Time now);
  /// After `expire`: the attempts to ask to stop.
  std::vector<SuspendedDeadlines::Timeout> take_timeouts() { return std::exchange(timeouts_, {}); }
  /// After `expire`: whether `Draining` must be reported.
  [[nodiscard]] bool must_drain() const { return !is_draining_ && suspended_.is_doomed(); }
  /// Whether `Draining` has been reported.
  [[nodiscard]] bool is_draining() const { return is_draining_; }
  /// Whether `Stopping` has been reported.
  [[nodiscard]] bool is_stopping() const { return is_stopping_; }

  /// The actor's exit reason, after the last report. `cause` says how the process ended.
  [[nodiscard]] ExecutorExit exit_reason(std::string cause) const;

 private:
  struct Pending {
    Ticket ticket = 0;
    FunctionIndex function = 0;
    bool is_repeatable = true;
    bool is_cancelled = false;
  };

  [[nodiscard]] std::size_t count() const { return attempts_.size() - running_; }
  /// Starts the clock of the attempt that is running, or of its next hop.
  void start_clock(Time now);
  /// Moves its times on by what other attempts' look-ups have taken.
  void catch_up(Time now);
  void on_ended(std::optional<Ticket> suspended, Time now);
  void suspend(Time now);
  /// Whether the suspended attempts ask for a kill now.
  [[nodiscard]] bool must_kill() const;

  const Plan& plan_;
  std::vector<Pending> attempts_;  ///< The last batch.
  std::size_t running_ = 0;        ///< Those before it have ended.
  Time deadline_ = never;
  Time timeout_at_ = never;  ///< What `deadline_` would be without a cancellation.
  Duration blocked_{};       ///< The part of `BlockedTime` that those two have been adjusted to.
  Time not_before_{};        ///< For the next look at `deadline_`.
  BlockedTime::Allowance allowance_;
  std::optional<std::string> overdue_;  ///< Set if the executor stops because of `deadline_`.
  bool is_stopping_ = false;
  bool runs_bystander_ = false;  ///< The running attempt began only after the decision to stop.

  SuspendedDeadlines suspended_;
  std::vector<SuspendedDeadlines::Timeout> timeouts_;
  bool is_draining_ = false;
  bool was_shared_ = false;       ///< It had several attempts at the decision to stop.
  bool kills_suspended_ = false;  ///< That decision was for a suspended attempt.
};

}  // namespace sakia::impl
