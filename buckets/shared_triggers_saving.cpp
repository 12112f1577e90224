// How a cross-request trigger becomes a `Stream`, and goes on from one.
#include "buckets/shared_triggers.hpp"

#include <algorithm>

namespace sakia::impl {

using Kind = StreamEvent::Kind;

void SharedTriggers::adopt(TriggerIndex trigger, const Stream* stream) {
  Hosted* hosted = &start(trigger);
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
  if (restore(hosted->host, own)) return;

  // There is a log here only if the trigger that wrote it can no longer be had. Its objects may
  // have fired already, but none may be lost.
  hosted = &start(trigger);
  for (const ObjectPtr& object : own.image.held) {
    tell_or_report(*hosted, {Kind::object, scope_.now, object});
  }
  for (const StreamEvent& event : own.log) {
    if (event.object) tell_or_report(*hosted, {Kind::object, scope_.now, event.object});
  }
}

bool SharedTriggers::restore(TriggerHost& host, const Stream& stream) {
  try {
    if (!host.restore(scope_.plan->triggers[host.index()], stream.image)) return false;
  } catch (...) {
    scope_.out.warnings.push_back(
        {describe_trigger(*scope_.plan, host.index()) +
         " cannot restore its state, and hears its objects again: " + describe_thrown()});
    return false;
  }
  // What these fired was stored with them.
  for (const StreamEvent& event : stream.log) {
    play(host, event);
    effects_ = {};
  }
  return true;
}

TriggerImage SharedTriggers::take_image(Hosted& hosted) {
  const TriggerPlan& plan = scope_.plan->triggers[hosted.host.index()];
  TriggerImage image;
  try {
    image = hosted.host.image(plan, scope_.last_object);
  } catch (...) {
    scope_.out.warnings.push_back({describe_trigger(*scope_.plan, hosted.host.index()) +
                                   " cannot save its state: " + describe_thrown()});
    image = {plan.name, plan.signature, {}, hosted.host.held(), scope_.last_object};
  }
  hosted.unsaved.clear();
  hosted.saved_count = image.held.size();
  hosted.needs_image = false;
  hosted.saves_state = !image.state.empty();
  return image;
}

Changes::StreamChange SharedTriggers::yield(TriggerIndex trigger) {
  Changes::StreamChange change{scope_.plan->triggers[trigger].name,
                               take_image(hosted_.at(trigger))};
  hosted_.erase(trigger);
  return change;
}

bool SharedTriggers::has_changed() const {
  return std::any_of(hosted_.begin(), hosted_.end(), [](const auto& entry) {
    return entry.second.needs_image || !entry.second.unsaved.empty();
  });
}

void SharedTriggers::take_changes(std::vector<Changes::StreamChange>& changes) {
  for (auto& [trigger, hosted] : hosted_) {
    if (!hosted.needs_image && hosted.unsaved.empty()) continue;
    Changes::StreamChange& change = changes.emplace_back();
    change.trigger = scope_.plan->triggers[trigger].name;
    hosted.saved_count += hosted.unsaved.size();
    // An image costs as much as it holds, so this keeps the cost of an event constant, and the log
    // from holding more objects than twice what the trigger does.
    const bool is_due = hosted.saved_count > 2 * hosted.host.held_count();
    if (hosted.needs_image || !hosted.saves_state || is_due) {
      change.image = take_image(hosted);
    } else {
      change.events = std::exchange(hosted.unsaved, {});
    }
  }
}

}  // namespace sakia::impl
