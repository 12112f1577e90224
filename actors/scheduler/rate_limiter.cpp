#include "actors/scheduler/rate_limiter.hpp"

#include <algorithm>
#include <string>

namespace sakia::impl {
namespace {

/// An attempt that starts no later than this after its time does not put the next one off.
/// Otherwise each wake-up's delay would add up, and a high rate would never be reached.
Duration slack_of(Rate rate) {
  return std::min<Duration>(rate.period / 100, std::chrono::milliseconds{5});
}

/// It makes up for the slack, so that no period has more than `count` starts.
Duration spacing_of(Rate rate) {
  return (rate.period + slack_of(rate) + Duration{rate.count - 1}) / rate.count;
}

std::string permit_name(const Plan& plan, const FunctionSpec& function) {
  return plan.spec.name + '\0' + function.name;
}

}  // namespace

void RateLimiter::on_run(const Plan& plan, const order::Run& run) {
  const FunctionSpec& function = plan.functions[run.invocation->function].spec;
  if (!function.rate || run.not_before == Time{}) return;
  locks_.assume_held(permit_name(plan, function), run.not_before, spacing_of(*function.rate));
}

void RateLimiter::sift(Incarnation version, const Plan& plan, std::vector<Event>& events,
                       Time now) {
  for (const Event& event : events) {
    if (const auto* wants = std::get_if<event::WantsStart>(&event)) {
      ask(version, plan, *wants, now);
    } else if (const auto* started = std::get_if<event::Started>(&event)) {
      const auto& rate = plan.functions[started->function].spec.rate;
      if (rate) on_started({version, started->key}, *rate, now);
    } else if (const auto* committed = std::get_if<event::Committed>(&event)) {
      locks_.leave({version, committed->key}, now);
    } else if (const auto* gave_up = std::get_if<event::GaveUp>(&event)) {
      locks_.leave({version, gave_up->invocation->key()}, now);
    }
  }
  std::erase_if(events,
                [](const Event& one) { return std::holds_alternative<event::WantsStart>(one); });
}

void RateLimiter::ask(Incarnation version, const Plan& plan, const event::WantsStart& wants,
                      Time now) {
  const FunctionSpec& function = plan.functions[wants.function].spec;
  // A retry has had its wait in line.
  locks_.ask({version, wants.key}, permit_name(plan, function),
             {.function = wants.function,
              .rank = wants.is_retry ? Time{} : now,
              .spacing = spacing_of(*function.rate)});
}

void RateLimiter::on_started(const NodeInvocation& who, Rate rate, Time now) {
  const auto due = locks_.held_since(who);
  if (due) locks_.leave(who, now - *due <= slack_of(rate) ? *due : now);
}

// A permit that was out counts as used, since its attempt may have started on another node.

void RateLimiter::cancel(Incarnation version, const order::Cancel& cancel, Time now) {
  for (const NodeInvocation& cancelled : locks_.of(version, cancel)) locks_.leave(cancelled, now);
}

void RateLimiter::remove(Incarnation version, Time now) {
  for (const NodeInvocation& lost : locks_.of(version)) locks_.leave(lost, now);
}

}  // namespace sakia::impl
