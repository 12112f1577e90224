#include "buckets/shared_triggers.hpp"

#include "buckets/closing.hpp"

#include <algorithm>

namespace sakia::impl {

SharedTriggers::SharedTriggers(RequestScope& scope) : scope_{scope} {
  const auto& triggers = scope.plan->triggers;
  for (TriggerIndex i = 0; i < triggers.size(); ++i) {
    if (triggers[i].type.scope != TriggerType::Scope::app) continue;
    hosts_.try_emplace(i, i, triggers[i].type.make(), effects_);
  }
}

template <class Event>
std::string SharedTriggers::with_trigger(TriggerHost& host, Event event) {
  std::string error;
  try {
    event(host);
  } catch (const std::exception& thrown) {
    error = describe_trigger(*scope_.plan, host.index()) + " failed: " + thrown.what();
  }
  TriggerEffects effects = std::exchange(effects_, {});
  std::move(effects.firings.begin(), effects.firings.end(), std::back_inserter(out.firings));
  const auto late_bucket = scope_.plan->triggers[host.index()].late_bucket;
  if (!late_bucket) return error;
  for (ObjectPtr& object : effects.diverted) {
    out.diverted.push_back({*late_bucket, std::move(object)});
  }
  return error;
}

std::string SharedTriggers::give(const Crossing& crossing) {
  TriggerHost& target = hosts_.at(crossing.trigger);
  std::string error =
      with_trigger(target, [&](TriggerHost& host) { host.give(crossing.object, scope_.now); });
  if (!error.empty()) target.take(crossing.object->ref().id);
  return error;
}

void SharedTriggers::ring_timers() {
  for (auto& [trigger, host] : hosts_) {
    if (host.timer() > scope_.now) continue;
    std::string error = with_trigger(host, [&](TriggerHost& due) { due.ring(scope_.now); });
    if (!error.empty()) out.errors.push_back(std::move(error));
  }
}

Time SharedTriggers::next_timer() const {
  Time next = never;
  for (const auto& [trigger, host] : hosts_) next = std::min(next, host.timer());
  return next;
}

bool SharedTriggers::hold_objects() const {
  return std::any_of(hosts_.begin(), hosts_.end(),
                     [](const auto& entry) { return entry.second.held_count() > 0; });
}

bool SharedTriggers::close_next() {
  std::vector<Waiter> waiters;
  for (auto& [trigger, host] : hosts_) {
    if (host.held_count() == 0) continue;
    if (host.is_closed() && host.timer() == never) {
      abandon(trigger, "after the app has drained");
      return true;
    }
    Waiter& waiter = waiters.emplace_back(Waiter{trigger, {}, host.timer() != never});
    if (!host.is_closed()) waiter.oldest = host.oldest();
  }
  const auto closing = choose_closing(*scope_.plan, &FunctionPlan::reaches_across, {}, waiters);
  for (const TriggerIndex trigger : closing) {
    std::string error =
        with_trigger(hosts_.at(trigger), [&](TriggerHost& host) { host.close(scope_.now); });
    if (!error.empty()) out.errors.push_back(std::move(error));
  }
  return !closing.empty();
}

void SharedTriggers::abandon_all(const std::string& when) {
  std::vector<TriggerIndex> holders;
  for (const auto& [trigger, host] : hosts_) {
    if (host.held_count() > 0) holders.push_back(trigger);
  }
  for (const TriggerIndex trigger : holders) abandon(trigger, when);
}

void SharedTriggers::abandon(TriggerIndex trigger, const std::string& when) {
  const Plan& plan = *scope_.plan;
  out.errors.push_back(describe_trigger(plan, trigger) + " " + hosts_.at(trigger).describe_wait() +
                       " " + when);
  hosts_.erase(trigger);
  hosts_.try_emplace(trigger, trigger, plan.triggers[trigger].type.make(), effects_);
}

}  // namespace sakia::impl
