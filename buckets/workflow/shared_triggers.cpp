#include "buckets/workflow/shared_triggers.hpp"

#include "buckets/workflow/closing.hpp"
#include "buckets/workflow/late_objects.hpp"

#include <algorithm>

namespace sakia::impl {

using Kind = StreamEvent::Kind;

Time SharedTriggers::Hosted::timer() const {
  if (event_time == nullptr) return host.timer() <= backlog_from ? host.timer() : never;
  if (event_time->is_catching_up())
    return backlog_from == InputQueue::hold_all ? never : host.timer();
  return stalled_since == never ? later(host.timer(), stalled) : never;
}

Duration SharedTriggers::Hosted::take_stalled(Time now) {
  if (stalled_since != never) stalled += now - std::exchange(stalled_since, now);
  return std::exchange(stalled, {});
}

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

void SharedTriggers::discount(Hosted& hosted, Duration stalled, Time now) {
  if (hosted.event_time == nullptr) return;
  hosted.host.tell(
      now, [&](Trigger&, TriggerContext& ctx) { hosted.event_time->discount(stalled, ctx); });
}

std::string SharedTriggers::play(Hosted& hosted, const StreamEvent& event) {
  TriggerHost& host = hosted.host;
  try {
    if (event.stalled > Duration{}) discount(hosted, event.stalled, event.at);
    if (hosted.event_time != nullptr) hosted.event_time->set_clock_lag(event.clock_lag);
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
  const Duration stalled = hosted.take_stalled(event.at);
  if (hosted.host.timer() != never) event.stalled = std::max(event.stalled, stalled);
  std::string error = play(hosted, event);
  if (scope_.is_server) hosted.unsaved.push_back(std::move(event));
  TriggerEffects effects = std::exchange(effects_, {});
  std::move(effects.firings.begin(), effects.firings.end(), std::back_inserter(out.firings));
  for (ObjectPtr& object : effects.diverted) divert(hosted, std::move(object));
  return error;
}

void SharedTriggers::divert(const Hosted& hosted, ObjectPtr object) {
  const TriggerIndex trigger = hosted.host.index();
  if (scope_.plan->triggers[trigger].type.drops_late) return;
  if (late_bucket_of(*scope_.plan, trigger)) {
    return out.diverted.push_back({trigger, std::move(object)});
  }
  keep(hosted, out.late[trigger], std::move(object));
}

void SharedTriggers::keep(const Hosted& hosted, Checkpoint::Late& late, ObjectPtr object) const {
  if (late.objects.empty()) {
    const auto watermark = hosted.event_time ? hosted.event_time->watermark() : std::nullopt;
    late.trigger = scope_.plan->triggers[hosted.host.index()].name;
    late.first = describe_lateness(object->ref(), watermark);
  }
  late.objects.push_back(std::move(object));
}

void SharedTriggers::tell_or_report(Hosted& hosted, StreamEvent event) {
  std::string error = tell(hosted, std::move(event));
  if (!error.empty()) out.errors.push_back(std::move(error));
}

std::string SharedTriggers::give(const CrossRequestObject& cross_request_object) {
  return tell(hosted_.at(cross_request_object.trigger),
              {Kind::object, scope_.now, cross_request_object.object, {}, scope_.clock_lag});
}

void SharedTriggers::give_or_keep(const CrossRequestObject& cross_request_object) {
  std::string error = give(cross_request_object);
  if (error.empty()) return;
  auto& [first_error, objects] = out.refused[cross_request_object.trigger];
  if (first_error.empty()) first_error = std::move(error);
  keep(hosted_.at(cross_request_object.trigger), objects, cross_request_object.object);
}

void SharedTriggers::ring_timers() {
  // A timer that rings so much too late shows that the node has not been running.
  constexpr Duration longest_turn = std::chrono::milliseconds{250};
  if (is_full_) return;
  for (auto& [trigger, hosted] : hosted_) {
    const Time due = hosted.timer();
    if (due > scope_.now) continue;
    const bool was_frozen = hosted.event_time != nullptr && due < scope_.now - longest_turn;
    tell_or_report(hosted,
                   {Kind::timer, scope_.now, {}, was_frozen ? Duration::max() : Duration{}});
  }
}

Time SharedTriggers::next_timer() const {
  Time next = never;
  for (const auto& [trigger, hosted] : hosted_) next = std::min(next, hosted.timer());
  return is_full_ ? never : next;
}

void SharedTriggers::note_backlog(const TriggerInputs& inputs, bool is_paused, bool is_full) {
  is_full_ = is_full;
  for (auto& [trigger, hosted] : hosted_) {
    hosted.backlog_from = inputs.backlog_from(trigger);
    if (hosted.event_time == nullptr) continue;
    hosted.stalled = hosted.take_stalled(scope_.now);
    const bool is_stalled = is_paused || is_full || hosted.backlog_from != never;
    hosted.stalled_since = is_stalled ? scope_.now : never;
  }
}

std::size_t SharedTriggers::held_count() const {
  std::size_t count = 0;
  for (const auto& [trigger, hosted] : hosted_) count += hosted.host.held_count();
  return count;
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
