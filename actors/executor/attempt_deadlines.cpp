#include "actors/executor/attempt_deadlines.hpp"

#include "core/limits.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {

void AttemptDeadlines::assign(const std::vector<Assignment>& assignments, Time now) {
  attempts_.clear();
  running_ = 0;
  for (const Assignment& assignment : assignments) {
    attempts_.push_back({assignment.ticket, assignment.invocation->function});
  }
  start_clock(now);
}

void AttemptDeadlines::cancel(Ticket ticket, Time now) {
  for (std::size_t i = running_; i < attempts_.size(); ++i) {
    if (attempts_[i].ticket != ticket) continue;
    attempts_[i].is_cancelled = true;
    if (i == running_) deadline_ = std::min(deadline_, now + limits::lost_attempt_time);
  }
}

void AttemptDeadlines::apply(Report& report, Time now) {
  if (std::holds_alternative<report::Returned>(report) ||
      std::holds_alternative<report::Failed>(report)) {
    ++running_;
    start_clock(now);
  } else if (const auto* continued = std::get_if<report::Continued>(&report)) {
    attempts_[running_].function = continued->invocation->function;
    if (!attempts_[running_].is_cancelled) start_clock(now);
  } else if (auto* recalled = std::get_if<report::Recalled>(&report)) {
    // An attempt that timed out before it began is charged too, or it might be tried for ever.
    if (overdue_ && recalled->count == count()) --recalled->count;
    attempts_.resize(attempts_.size() - recalled->count);
    if (count() == 0) deadline_ = never;
  } else if (std::holds_alternative<report::Stopping>(report)) {
    is_stopping_ = true;
  }
}

void AttemptDeadlines::start_clock(Time now) {
  runs_bystander_ = is_stopping_;
  overdue_.reset();
  if (count() == 0) {
    deadline_ = never;
    return;
  }
  const Pending& attempt = attempts_[running_];
  deadline_ = later(now, attempt.is_cancelled ? limits::lost_attempt_time
                                              : plan_.functions[attempt.function].spec.timeout);
}

bool AttemptDeadlines::expire(Time now) {
  if (next_timer() > now) return false;
  deadline_ = never;
  const Pending& attempt = attempts_[running_];
  overdue_ =
      attempt.is_cancelled
          ? "was stopped, because it no longer mattered"
          : "timed out after " + format_duration(plan_.functions[attempt.function].spec.timeout);
  return true;
}

ExecutorExit AttemptDeadlines::exit_reason(std::string cause) const {
  ExecutorExit exit{overdue_.value_or(std::move(cause)), 0};
  for (std::size_t i = running_; i < attempts_.size(); ++i) {
    exit.last_begun = attempts_[i].ticket;
    if (i > running_ || runs_bystander_) exit.bystanders.push_back(attempts_[i].ticket);
  }
  return exit;
}

}  // namespace sakia::impl
