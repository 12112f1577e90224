#include "actors/executor/attempt_deadlines.hpp"

#include "actors/repeatable.hpp"
#include "core/limits.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {

void AttemptDeadlines::assign(const std::vector<Assignment>& assignments, Time now) {
  attempts_.clear();
  running_ = 0;
  for (const Assignment& assignment : assignments) {
    const Invocation& invocation = *assignment.invocation;
    attempts_.push_back({assignment.ticket, invocation.function, is_repeatable(invocation, plan_)});
  }
  start_clock(now);
}

void AttemptDeadlines::cancel(Ticket ticket, Time now) {
  suspended_.cancel(ticket, now);
  for (std::size_t i = running_; i < attempts_.size(); ++i) {
    if (attempts_[i].ticket != ticket) continue;
    if (i == running_) catch_up(now);
    attempts_[i].is_cancelled = true;
    if (i == running_) deadline_ = std::min(deadline_, now + limits::lost_attempt_time);
  }
}

void AttemptDeadlines::apply(Report& report, Time now) {
  if (const auto* returned = std::get_if<report::Returned>(&report)) {
    on_ended(returned->ticket, now);
  } else if (const auto* failed = std::get_if<report::Failed>(&report)) {
    on_ended(failed->ticket, now);
  } else if (std::holds_alternative<report::Suspended>(report)) {
    suspend(now);
  } else if (const auto* continued = std::get_if<report::Continued>(&report)) {
    attempts_[running_].function = continued->invocation->function;
    attempts_[running_].is_repeatable = is_repeatable(*continued->invocation, plan_);
    if (!attempts_[running_].is_cancelled) start_clock(now);
  } else if (auto* recalled = std::get_if<report::Recalled>(&report)) {
    // An attempt that timed out before it began is charged too, or it might be tried for ever.
    if (overdue_ && recalled->count == count() && suspended_.size() == 0) --recalled->count;
    attempts_.resize(attempts_.size() - recalled->count);
    if (count() == 0) deadline_ = never;
  } else if (std::holds_alternative<report::Stopping>(report)) {
    if (!std::exchange(is_stopping_, true))
      was_shared_ = suspended_.size() > (count() > 0 ? 0U : 1U);
  } else if (const auto* seen = std::get_if<report::CancelSeen>(&report)) {
    suspended_.on_noticed(seen->ticket);
  } else if (std::holds_alternative<report::Draining>(report)) {
    is_draining_ = true;
  }
}

void AttemptDeadlines::on_ended(std::optional<Ticket> suspended, Time now) {
  if (suspended) return suspended_.remove(*suspended);
  ++running_;
  start_clock(now);
}

void AttemptDeadlines::end_look_up(Time now) {
  const bool is_own = count() > 0 && attempts_[running_].ticket == suspended_.blocked().asker();
  const Duration took = suspended_.end_look_up(now);
  if (is_own) blocked_ += took;
}

void AttemptDeadlines::catch_up(Time now) {
  const Pending& attempt = attempts_[running_];
  const Duration blocked = suspended_.blocked().seen_by(attempt.ticket, now) - blocked_;
  if (blocked <= Duration{}) return;
  blocked_ += blocked;
  const Duration shift = allowance_.take(blocked);
  not_before_ = now + BlockedTime::least_pause;
  timeout_at_ = later(timeout_at_, shift);
  const FunctionSpec& spec = plan_.functions[attempt.function].spec;
  const bool must_go = attempt.is_cancelled && (spec.side_effects || spec.is_serial);
  if (!must_go) deadline_ = later(deadline_, shift);
}

void AttemptDeadlines::suspend(Time now) {
  catch_up(now);
  const Pending& attempt = attempts_[running_];
  const FunctionSpec& spec = plan_.functions[attempt.function].spec;
  suspended_.add(attempt.ticket, spec, attempt.is_repeatable, timeout_at_, allowance_);
  if (attempt.is_cancelled) suspended_.cancel(attempt.ticket, now);
  was_shared_ |= runs_bystander_;
  // It is too late for one that is being killed, so its cause stays.
  auto overdue = std::exchange(overdue_, std::nullopt);
  on_ended(std::nullopt, now);
  overdue_ = std::move(overdue);
}

bool AttemptDeadlines::must_kill() const {
  if (suspended_.size() == 0) return is_draining_ && count() == 0;
  return suspended_.must_kill(count() > 0, count() > 0 && !attempts_[running_].is_repeatable);
}

Time AttemptDeadlines::next_timer() const {
  if (is_stopping_) return never;
  return must_kill() ? Time{} : std::min(std::max(deadline_, not_before_), suspended_.next_timer());
}

void AttemptDeadlines::start_clock(Time now) {
  runs_bystander_ = is_stopping_;
  overdue_.reset();
  if (count() == 0) {
    deadline_ = never;
    return;
  }
  const Pending& attempt = attempts_[running_];
  blocked_ = suspended_.blocked().seen_by(attempt.ticket, now);
  const Duration timeout = plan_.functions[attempt.function].spec.timeout;
  timeout_at_ = later(now, timeout);
  allowance_ = BlockedTime::Allowance{timeout};
  deadline_ = attempt.is_cancelled ? later(now, limits::lost_attempt_time) : timeout_at_;
}

bool AttemptDeadlines::expire(Time now) {
  if (next_timer() > now) return false;
  suspended_.expire(now, timeouts_);
  kills_suspended_ = must_kill();
  if (deadline_ <= now) catch_up(now);
  if (deadline_ > now) return kills_suspended_;
  const Pending& attempt = attempts_[running_];
  // One that no longer matters may still suspend, and is not worth the others' work.
  const FunctionSpec& spec = plan_.functions[attempt.function].spec;
  if (attempt.is_cancelled && suspended_.size() > 0 && now < timeout_at_ && !spec.side_effects &&
      !spec.is_serial) {
    deadline_ = std::min(timeout_at_, now + limits::lost_attempt_time);
    return kills_suspended_;
  }
  std::string cause = attempt.is_cancelled ? "was stopped, because it no longer mattered"
                                           : "timed out after " + format_duration(spec.timeout);
  // Its look-up can be refused, which spares the others their process.
  if (suspended_.blocked().asker() == attempt.ticket && suspended_.size() > 0) {
    timeouts_.push_back({attempt.ticket, std::move(cause)});
    deadline_ = now + limits::lost_attempt_time;
    return kills_suspended_;
  }
  deadline_ = never;
  overdue_ = std::move(cause);
  return true;
}

ExecutorExit AttemptDeadlines::exit_reason(std::string cause) const {
  const bool has_running = count() > 0 && !runs_bystander_;
  const bool is_alone = !was_shared_ && suspended_.size() + (has_running ? 1 : 0) <= 1;
  ExecutorExit exit{is_alone && overdue_ ? *overdue_ : std::move(cause), 0};
  if (!is_alone && (overdue_ || kills_suspended_)) {
    exit.cause = "was stopped with its executor, in which an attempt ran past its time";
  }
  const bool is_known = suspended_.blame(exit, is_alone, kills_suspended_ && !overdue_);
  for (std::size_t i = running_; i < attempts_.size(); ++i) {
    exit.last_begun = attempts_[i].ticket;
    if (i > running_ || runs_bystander_ || is_known) {
      exit.bystanders.push_back(attempts_[i].ticket);
    } else if (!is_alone) {
      exit.suspects.push_back(attempts_[i].ticket);
    }
  }
  return exit;
}

}  // namespace sakia::impl
