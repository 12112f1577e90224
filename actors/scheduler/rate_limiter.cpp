#include "actors/scheduler/rate_limiter.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace sakia::impl {
namespace {

/// A rate with at least this between two starts has them stored.
constexpr Duration least_stored_spacing = std::chrono::seconds{1};
/// A worker that is cut off still starts an attempt for which it has just had the permit, unless it
/// finds no executor within its patience. This is longer than that.
constexpr Duration lost_permit_time = std::chrono::milliseconds{100};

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

void RateLimiter::add(Incarnation version, std::shared_ptr<const Plan> plan,
                      const GateHistory& history, Time now) {
  for (const FunctionSpec& function : plan->spec.functions) {
    if (!function.rate) continue;
    const Duration spacing = spacing_of(*function.rate);
    Time last = std::max(history.attempts_until, now);
    if (spacing >= least_stored_spacing) {
      const auto stored = history.last_starts.find(function.name);
      if (stored == history.last_starts.end()) continue;
      if (stored->second != never) last = stored->second;
    }
    locks_.assume_held(permit_name(*plan, function), last, spacing);
  }
  served_[version] = std::move(plan);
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
      leave({version, committed->key}, now);
    } else if (const auto* gave_up = std::get_if<event::GaveUp>(&event)) {
      leave({version, gave_up->invocation->key()}, now);
    } else if (const auto* lost = std::get_if<event::PermitLost>(&event)) {
      leave({version, lost->key}, now + lost_permit_time);
    }
  }
  std::erase_if(events, [](const Event& one) {
    return std::holds_alternative<event::WantsStart>(one) ||
           std::holds_alternative<event::PermitLost>(one);
  });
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
  const Time due = locks_.held_since(who).value_or(now);
  leave(who, now - due <= slack_of(rate) ? due : now);
}

void RateLimiter::leave(const NodeInvocation& who, Time used_at) {
  if (locks_.held_since(who)) add_record(who, used_at);
  storing_.erase(who);
  locks_.leave(who, used_at);
}

RateLimiter::Record* RateLimiter::add_record(const NodeInvocation& who, Time time) {
  const FairLocks::Terms& terms = locks_.terms_of(who);
  const auto served = served_.find(who.version);
  if (terms.spacing < least_stored_spacing || served == served_.end()) return nullptr;
  const Plan& plan = *served->second;
  records.push_back({plan.spec.name, plan.functions[terms.function].spec.name, time});
  return &records.back();
}

// A permit that was out counts as used, since its attempt may have started on another node.

void RateLimiter::cancel(Incarnation version, const order::Cancel& cancel, Time now) {
  for (const NodeInvocation& cancelled : locks_.of(version, cancel)) leave(cancelled, now);
}

void RateLimiter::remove(Incarnation version, Time now) {
  for (const NodeInvocation& lost : locks_.of(version)) leave(lost, now);
  served_.erase(version);
}

std::vector<NodeInvocation> RateLimiter::take_permits(Time now) {
  std::vector<NodeInvocation> permits;
  for (const NodeInvocation& who : locks_.grant(now)) {
    if (Record* record = add_record(who, never)) {
      storing_[who] = record->is_stored = std::make_shared<bool>(false);
    } else {
      permits.push_back(who);
    }
  }
  std::erase_if(storing_, [&](const auto& entry) {
    if (*entry.second) permits.push_back(entry.first);
    return *entry.second;
  });
  return permits;
}

Time RateLimiter::next_timer() const {
  const auto is_stored = [](const auto& entry) { return *entry.second; };
  return std::ranges::any_of(storing_, is_stored) ? Time{} : locks_.next_timer();
}

}  // namespace sakia::impl
