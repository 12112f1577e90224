#include "actors/executor/suspended_deadlines.hpp"

#include "core/limits.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {

SuspendedDeadlines::Patience SuspendedDeadlines::Attempt::patience() const {
  if (!is_overdue) return not_overdue;
  if (must_go()) return spares_none;
  // On a loop that is blocked, the others will not end either.
  if (has_timed_out) return has_noticed ? spares_unrepeatable : spares_none;
  return spec->max_concurrency ? spares_unrepeatable : spares_all;
}

std::string SuspendedDeadlines::Attempt::cause() const {
  return has_timed_out ? "timed out after " + format_duration(spec->timeout)
                       : "was stopped, because it no longer mattered";
}

void SuspendedDeadlines::count(Ticket ticket, Attempt& attempt, std::ptrdiff_t change) {
  overdue_.at(attempt.patience()) += change;
  if (!attempt.is_cancelled) needed_ += change;
  if (!attempt.is_repeatable && attempt.stop_by == never) unrepeatable_ += change;
  if (change < 0) return void(timers_.erase({attempt.timer, ticket}));
  attempt.timer = std::min(attempt.has_timed_out ? never : attempt.timeout_at,
                           attempt.is_overdue ? never : attempt.stop_by);
  attempt.timer = std::max(attempt.timer, attempt.not_before);
  if (attempt.timer != never) timers_.emplace(attempt.timer, ticket);
}

template <class Change>
void SuspendedDeadlines::update(Ticket ticket, Change change) {
  const auto found = attempts_.find(ticket);
  if (found == attempts_.end()) return;
  count(ticket, found->second, -1);
  change(found->second);
  count(ticket, found->second, 1);
}

void SuspendedDeadlines::add(Ticket ticket, const FunctionSpec& spec, bool is_repeatable,
                             Time timeout_at, BlockedTime::Allowance allowance) {
  count(ticket, attempts_[ticket] = {&spec, is_repeatable, timeout_at, blocked_.ended(), allowance},
        1);
}

void SuspendedDeadlines::catch_up(Ticket ticket, Attempt& attempt, Time now) const {
  const Duration blocked = blocked_.seen_by(ticket, now) - attempt.blocked;
  if (blocked <= Duration{}) return;
  attempt.blocked += blocked;
  const Duration shift = attempt.allowance.take(blocked);
  attempt.not_before = now + BlockedTime::least_pause;
  if (!attempt.has_timed_out) attempt.timeout_at = later(attempt.timeout_at, shift);
  if (!attempt.is_overdue && !attempt.must_go()) attempt.stop_by = later(attempt.stop_by, shift);
}

Duration SuspendedDeadlines::end_look_up(Time now) {
  const auto asker = attempts_.find(blocked_.asker());
  const Duration took = blocked_.end(now);
  if (asker != attempts_.end()) asker->second.blocked += took;
  return took;
}

void SuspendedDeadlines::remove(Ticket ticket) {
  count(ticket, attempts_.at(ticket), -1);
  attempts_.erase(ticket);
}

void SuspendedDeadlines::cancel(Ticket ticket, Time now) {
  update(ticket, [&](Attempt& attempt) {
    catch_up(ticket, attempt, now);
    attempt.is_cancelled = true;
    if (attempt.stop_by == never) attempt.allowance.top_up();
    attempt.stop_by = std::min(attempt.stop_by, now + limits::lost_attempt_time);
  });
}

void SuspendedDeadlines::on_noticed(Ticket ticket) {
  update(ticket, [](Attempt& attempt) { attempt.has_noticed = true; });
}

void SuspendedDeadlines::expire(Time now, std::vector<Timeout>& timeouts) {
  while (next_timer() <= now) {
    const Ticket ticket = timers_.begin()->second;
    update(ticket, [&](Attempt& attempt) {
      catch_up(ticket, attempt, now);
      attempt.is_overdue = attempt.stop_by <= now;
      attempt.has_timed_out = attempt.timeout_at <= now;
      if (attempt.stop_by != never || !attempt.has_timed_out) return;
      attempt.stop_by = now + limits::lost_attempt_time;
      attempt.allowance.top_up();
      timeouts.push_back({ticket, attempt.cause()});
    });
  }
}

bool SuspendedDeadlines::must_kill(bool has_others, bool has_unrepeatable) const {
  return overdue_[spares_none] > 0 ||
         (overdue_[spares_unrepeatable] > 0 && unrepeatable_ == 0 && !has_unrepeatable) ||
         (overdue_[spares_all] > 0 && needed_ == 0 && !has_others);
}

bool SuspendedDeadlines::blame(ExecutorExit& exit, bool is_alone, bool was_killed) const {
  // If the executor has not answered, any attempt may be the one that blocks it.
  const bool is_known = was_killed && std::ranges::all_of(attempts_, [](const auto& entry) {
                          return entry.second.patience() >= spares_all || entry.second.has_noticed;
                        });
  for (const auto& [ticket, attempt] : attempts_) {
    exit.last_begun = std::max(exit.last_begun, ticket);
    const bool was_asked = attempt.stop_by != never;
    if (was_asked && (is_alone || attempt.has_noticed)) {
      exit.own_causes.emplace(ticket, attempt.cause());
    } else if (!is_alone) {
      (is_known ? exit.bystanders : exit.suspects).push_back(ticket);
    }
  }
  return is_known;
}

}  // namespace sakia::impl
