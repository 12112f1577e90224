// How a cross-request trigger becomes a `Stream`, and goes on from one.
#include "buckets/workflow/shared_triggers.hpp"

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
  if (!restore(*hosted, own)) hear_again(*(hosted = &start(trigger)), own);
  discount(*hosted, Duration::max(), scope_.now);
}

void SharedTriggers::hear_again(Hosted& hosted, const Stream& stream) {
  hosted.host.take_counts(stream.image);
  std::vector<ObjectPtr> objects = stream.image.held;
  // There is a log here only if the trigger that wrote it can no longer be had. Its objects may
  // have fired already, but none may be lost.
  for (const StreamEvent& event : stream.log) {
    if (event.object) objects.push_back(event.object);
  }
  // They were in time, so other settings must not make them late.
  if (hosted.event_time != nullptr) {
    std::ranges::stable_sort(objects, {}, [](const auto& one) { return one->ref().event_time; });
  }
  for (const ObjectPtr& object : objects)
    give_or_keep({hosted.host.index(), scope_.renew(*object)});
}

bool SharedTriggers::restore(Hosted& hosted, const Stream& stream) {
  TriggerHost& host = hosted.host;
  const TriggerPlan& plan = scope_.plan->triggers[host.index()];
  if (!stream.log.empty() && stream.image.signature != plan.signature) return false;
  try {
    if (!host.restore(plan, stream.image)) return false;
  } catch (...) {
    scope_.out.warnings.push_back(
        {describe_trigger(*scope_.plan, host.index()) +
         " cannot restore its state, and hears its objects again: " + describe_thrown()});
    return false;
  }
  // What these fired was stored with them.
  for (const StreamEvent& event : stream.log) {
    play(hosted, event);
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

void SharedTriggers::take_changes(Changes& changes) {
  for (auto& [trigger, hosted] : hosted_) {
    if (!hosted.needs_image && hosted.unsaved.empty()) continue;
    Changes::StreamChange& change = changes.streams.emplace_back();
    change.trigger = scope_.plan->triggers[trigger].name;
    if (hosted.event_time != nullptr) {
      changes.watermarks.push_back(
          {change.trigger, hosted.event_time->watermark(), hosted.host.diverted_count()});
    }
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
