#include "actors/scheduler/retry_policy.hpp"

#include "actors/repeatable.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

RetryPolicy::RetryPolicy(const Plan& plan, std::uint64_t seed, bool has_budget)
    : plan_{plan}, jitter_{static_cast<std::minstd_rand::result_type>(seed)} {
  if (has_budget) budget_.emplace();
}

bool RetryPolicy::is_charged(const Task& task, ExecutorExit::Role role) const {
  if (role == ExecutorExit::Role::bystander || role == ExecutorExit::Role::suspect) {
    return !is_repeatable(*task.invocation, plan_);
  }
  return role == ExecutorExit::Role::culprit;
}

RetryPolicy::Verdict RetryPolicy::on_failure(Task& task, const std::string& cause, bool is_fatal,
                                             Time now) {
  const FunctionSpec& spec = plan_.functions[task.function()].spec;
  const std::string who = "function " + quote(spec.name);
  if (is_fatal) return {false, who + " failed: " + cause};
  const bool has_hedge = !task.executors.empty() || task.is_linked();
  if (!has_hedge && task.attempts >= spec.attempts) {
    return {false, who + " failed after " + std::to_string(task.attempts) +
                       (task.attempts == 1 ? " attempt: " : " attempts: ") + cause};
  }
  const Repeats repeats = task.invocation->repeats();
  if (repeats == Repeats::not_at_all) {
    return {false, who + " failed, and its route is not idempotent: " + cause};
  }
  if (repeats == Repeats::sparingly && !has_hedge && budget_ && !budget_->take(now)) {
    return {false, who + " failed, and too many others have for a retry: " + cause};
  }
  if (!has_hedge) delay(task, later(now, backoff(spec, task.attempts)));
  return {true, "an attempt of " + who + " failed: " + cause};
}

Duration RetryPolicy::backoff(const FunctionSpec& spec, std::uint32_t attempts) {
  constexpr double most_jitter = 1.25;
  const Duration longest = std::max(spec.backoff, limits::backoff);
  Duration pause = spec.backoff;
  for (std::uint32_t i = 1; i < attempts && pause > Duration{} && pause < longest; ++i) pause *= 2;
  const double jitter = std::uniform_real_distribution{1.0, most_jitter}(jitter_);
  return std::chrono::duration_cast<Duration>(std::min(pause, longest) * jitter);
}

bool RetryPolicy::allow_hedge(const Task& task, Time now) {
  if (task.executors.empty() || task.is_linked())
    return false;  // Another attempt is coming anyway.
  const FunctionSpec& spec = plan_.functions[task.function()].spec;
  if (spec.side_effects || spec.is_gated() || task.attempts >= spec.attempts) return false;
  return task.invocation->repeats() != Repeats::not_at_all && (!budget_ || budget_->take(now));
}

void RetryPolicy::on_start(const Task& task) {
  if (budget_ && task.attempts == 0) budget_->count_first_try();
}

void RetryPolicy::on_success(const Task& task) {
  if (budget_ && task.attempts > 1 && task.executors.empty()) budget_->refund();
}

void RetryPolicy::remove(Task& task) {
  if (task.backoff) delayed_.erase(*std::exchange(task.backoff, {}));
}

Task* RetryPolicy::take_due(Time now) {
  if (next_timer() > now) return nullptr;
  Task& task = *delayed_.begin()->second;
  if (pays_when_due(task)) budget_->take(now);
  remove(task);
  return &task;
}

Time RetryPolicy::next_timer() const {
  if (delayed_.empty()) return never;
  const auto& [due, task] = *delayed_.begin();
  return pays_when_due(*task) ? std::max(due, budget_->next()) : due;
}

bool RetryPolicy::pays_when_due(const Task& task) const {
  return budget_ && task.attempts > 0 && task.invocation->repeats() == Repeats::freely;
}

}  // namespace sakia::impl
