#include "buckets/workflow/shared_triggers.hpp"

#include "buckets/workflow/closing.hpp"

#include <algorithm>
#include <vector>

namespace sakia::impl {

SharedTriggers::SharedTriggers(RequestScope& scope) : scope_{scope} {
  if (scope.is_server) return;
  for (TriggerIndex i = 0; i < scope.plan->triggers.size(); ++i) {
    if (scope.plan->triggers[i].type.scope == TriggerType::Scope::app) start(i);
  }
}

SharedTrigger& SharedTriggers::start(TriggerIndex trigger) {
  triggers_.erase(trigger);
  SharedTrigger& started = triggers_.try_emplace(trigger, scope_, trigger, out).first->second;
  started.connect();
  return started;
}

void SharedTriggers::ring_timers() {
  if (is_full_) return;
  for (auto& [index, trigger] : triggers_) trigger.ring_if_due();
}

Time SharedTriggers::next_timer() const {
  Time next = never;
  for (const auto& [index, trigger] : triggers_) next = std::min(next, trigger.timer());
  return is_full_ ? never : next;
}

void SharedTriggers::note_backlog(const TriggerInputs& inputs, bool is_paused, bool is_full) {
  is_full_ = is_full;
  for (auto& [index, trigger] : triggers_) {
    trigger.note_backlog(inputs.backlog_from(index),
                         is_paused || is_full || awaits_upstream(index));
  }
}

bool SharedTriggers::awaits_upstream(TriggerIndex index) const {
  const Plan& plan = *scope_.plan;
  const TriggerPlan& planned = plan.triggers[index];
  if (planned.upstream.empty() || at(index).host().timer() == never) return false;
  const Time end = at(index).event_time()->next_end().value_or(Time::min());
  return std::ranges::any_of(triggers_, [&](const auto& entry) {
    const TriggerPlan& other = plan.triggers[entry.first];
    return other.has_downstream && plan.functions[other.run].reaches_across[planned.bucket] &&
           !plan.functions[planned.run].reaches_across[other.bucket] &&
           entry.second.event_time()->next_end().value_or(never) <= end;
  });
}

std::uint64_t SharedTriggers::overdue_size() const {
  std::uint64_t size = 0;
  for (const auto& [index, trigger] : triggers_) {
    const EventTimeTrigger* windows = trigger.event_time();
    if (windows != nullptr && windows->is_behind()) size += trigger.host().held_size();
  }
  return size;
}

std::size_t SharedTriggers::held_count() const {
  std::size_t count = 0;
  for (const auto& [index, trigger] : triggers_) count += trigger.host().held_count();
  return count;
}

bool SharedTriggers::close_next() {
  std::vector<Waiter> waiters;
  for (const auto& [index, trigger] : triggers_) {
    const TriggerHost& host = trigger.host();
    if (host.held_count() == 0) continue;
    if (host.is_closed() && host.timer() == never) {
      abandon(index, "after the app has drained");
      return true;
    }
    Waiter& waiter = waiters.emplace_back(Waiter{index, {}, host.timer() != never});
    if (!host.is_closed()) waiter.oldest = host.oldest();
  }
  const auto closing = choose_closing(*scope_.plan, &FunctionPlan::reaches_across, {}, waiters);
  for (const TriggerIndex index : closing) at(index).close();
  return !closing.empty();
}

bool SharedTriggers::reset_watermarks() {
  bool has_reset = false;
  for (auto& [index, trigger] : triggers_) has_reset = trigger.reset_watermark() || has_reset;
  return has_reset;
}

void SharedTriggers::close_deleted() {
  for (auto& [index, trigger] : triggers_) {
    const TriggerHost& host = trigger.host();
    if (scope_.is_deleted(index) && host.held_count() > 0 && !host.is_closed()) trigger.close();
  }
}

void SharedTriggers::abandon_all(const std::string& when) {
  std::vector<TriggerIndex> holders;
  for (const auto& [index, trigger] : triggers_) {
    if (trigger.host().held_count() > 0) holders.push_back(index);
  }
  for (const TriggerIndex index : holders) abandon(index, when);
}

void SharedTriggers::abandon(TriggerIndex trigger, const std::string& when) {
  out.errors.push_back(describe_trigger(*scope_.plan, trigger) + " " +
                       at(trigger).host().describe_wait() + " " + when);
  start(trigger);
}

void SharedTriggers::adopt(TriggerIndex trigger, const Stream* stream) {
  start(trigger);
  if (stream == nullptr) return;
  Stream own = *stream;
  scope_.last_object = std::max(scope_.last_object, own.image.last_object);
  for (ObjectPtr& object : own.image.held) object = scope_.store->take_over(object);
  for (StreamEvent& event : own.log) {
    if (!event.object) continue;
    event.object = scope_.store->take_over(event.object);
    scope_.last_object =
        std::max(scope_.last_object, static_cast<std::uint64_t>(event.object->ref().id));
  }
  if (!at(trigger).restore(own)) start(trigger).replay(own);
  at(trigger).connect();
  at(trigger).discount_downtime();
}

Changes::StreamChange SharedTriggers::yield(TriggerIndex trigger) {
  Changes::StreamChange change{scope_.plan->triggers[trigger].name, at(trigger).take_image()};
  triggers_.erase(trigger);
  return change;
}

bool SharedTriggers::has_changed() const {
  return std::ranges::any_of(triggers_, [](const auto& one) { return one.second.has_changed(); });
}

void SharedTriggers::take_changes(Changes& changes) {
  for (auto& [index, trigger] : triggers_) trigger.take_change(changes);
}

void SharedTriggers::describe(AppActivity& activity) const {
  for (const auto& [index, trigger] : triggers_) {
    const TriggerHost& host = trigger.host();
    activity.triggers[index].held += host.held_count();
    if (host.is_waiting()) activity.triggers[index].waits_for = host.describe_wait();
  }
}

}  // namespace sakia::impl
