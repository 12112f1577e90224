#include "buckets/shared_triggers.hpp"

#include "buckets/closing.hpp"

#include <algorithm>

namespace sakia::impl {

using Kind = StreamEvent::Kind;

SharedTriggers::SharedTriggers(RequestScope& scope) : scope_{scope} {
  if (scope.is_server) return;
  for (TriggerIndex i = 0; i < scope.plan->triggers.size(); ++i) {
    if (scope.plan->triggers[i].type.scope == TriggerType::Scope::app) start(i);
  }
}

SharedTriggers::Hosted& SharedTriggers::start(TriggerIndex trigger) {
  hosted_.erase(trigger);
  TriggerHost host{trigger, scope_.plan->triggers[trigger].type.make(), effects_};
  return hosted_.try_emplace(trigger, Hosted{std::move(host)}).first->second;
}

std::string SharedTriggers::play(TriggerHost& host, const StreamEvent& event) {
  try {
    if (event.kind == Kind::object) host.give(event.object, event.at);
    if (event.kind == Kind::timer) host.ring(event.at);
    if (event.kind == Kind::close) host.close(event.at);
    return {};
  } catch (...) {
    if (event.object) host.take(event.object->ref().id);
    return describe_trigger(*scope_.plan, host.index()) + " failed: " + describe_thrown();
  }
}

std::string SharedTriggers::tell(Hosted& hosted, StreamEvent event) {
  std::string error = play(hosted.host, event);
  if (scope_.is_server) hosted.unsaved.push_back(std::move(event));
  TriggerEffects effects = std::exchange(effects_, {});
  std::move(effects.firings.begin(), effects.firings.end(), std::back_inserter(out.firings));
  const auto late_bucket = scope_.plan->triggers[hosted.host.index()].late_bucket;
  if (!late_bucket) return error;
  for (ObjectPtr& object : effects.diverted) {
    out.diverted.push_back({*late_bucket, std::move(object)});
  }
  return error;
}

void SharedTriggers::tell_or_report(Hosted& hosted, StreamEvent event) {
  std::string error = tell(hosted, std::move(event));
  if (!error.empty()) out.errors.push_back(std::move(error));
}

std::string SharedTriggers::give(const Crossing& crossing) {
  return tell(hosted_.at(crossing.trigger), {Kind::object, scope_.now, crossing.object});
}

void SharedTriggers::ring_timers() {
  for (auto& [trigger, hosted] : hosted_) {
    if (hosted.timer() <= scope_.now) tell_or_report(hosted, {Kind::timer, scope_.now});
  }
}

Time SharedTriggers::next_timer() const {
  Time next = never;
  for (const auto& [trigger, hosted] : hosted_) next = std::min(next, hosted.timer());
  return next;
}

bool SharedTriggers::hold_objects() const {
  return std::any_of(hosted_.begin(), hosted_.end(),
                     [](const auto& entry) { return entry.second.host.held_count() > 0; });
}

bool SharedTriggers::close_next() {
  std::vector<Waiter> waiters;
  for (auto& [trigger, hosted] : hosted_) {
    const TriggerHost& host = hosted.host;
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
    tell_or_report(hosted_.at(trigger), {Kind::close, scope_.now});
  }
  return !closing.empty();
}

void SharedTriggers::close_deleted() {
  for (auto& [trigger, hosted] : hosted_) {
    if (scope_.is_deleted(trigger) && hosted.host.held_count() > 0 && !hosted.host.is_closed()) {
      tell_or_report(hosted, {Kind::close, scope_.now});
    }
  }
}

void SharedTriggers::abandon_all(const std::string& when) {
  std::vector<TriggerIndex> holders;
  for (const auto& [trigger, hosted] : hosted_) {
    if (hosted.host.held_count() > 0) holders.push_back(trigger);
  }
  for (const TriggerIndex trigger : holders) abandon(trigger, when);
}

void SharedTriggers::abandon(TriggerIndex trigger, const std::string& when) {
  out.errors.push_back(describe_trigger(*scope_.plan, trigger) + " " +
                       hosted_.at(trigger).host.describe_wait() + " " + when);
  start(trigger);
}

void SharedTriggers::describe(AppActivity& activity) const {
  for (const auto& [trigger, hosted] : hosted_) {
    activity.triggers[trigger].held += hosted.host.held_count();
    if (hosted.host.is_waiting())
      activity.triggers[trigger].waits_for = hosted.host.describe_wait();
  }
}

}  // namespace sakia::impl
