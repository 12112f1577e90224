#include "buckets/workflow/shared_trigger.hpp"

#include "buckets/workflow/input_queue.hpp"
#include "buckets/workflow/late_objects.hpp"

#include <algorithm>

namespace sakia::impl {

using Kind = StreamEvent::Kind;

SharedTrigger::SharedTrigger(RequestScope& scope, TriggerIndex index, Outbox& out)
    : scope_{scope}, out_{out}, host_{index, scope.plan->triggers[index].type.make(), effects_} {}

Time SharedTrigger::timer() const {
  if (event_time_ == nullptr) return host_.timer() <= backlog_from_ ? host_.timer() : never;
  if (event_time_->is_catching_up())
    return backlog_from_ == InputQueue::hold_all ? never : host_.timer();
  return stalled_since_ == never ? later(host_.timer(), stalled_) : never;
}

void SharedTrigger::ring_if_due() {
  // A timer that rings so much too late shows that the node has not been running.
  constexpr Duration longest_turn = std::chrono::milliseconds{250};
  const Time due = timer();
  if (due > scope_.now) return;
  const bool was_frozen = event_time_ != nullptr && due < scope_.now - longest_turn;
  tell_or_report({Kind::timer, scope_.now, {}, was_frozen ? Duration::max() : Duration{}});
}

void SharedTrigger::note_backlog(Time backlog_from, bool is_stalled) {
  backlog_from_ = backlog_from;
  if (event_time_ == nullptr) return;
  stalled_ = take_stalled(scope_.now);
  stalled_since_ = is_stalled || backlog_from != never ? scope_.now : never;
}

Duration SharedTrigger::take_stalled(Time now) {
  if (stalled_since_ != never) stalled_ += now - std::exchange(stalled_since_, now);
  return std::exchange(stalled_, {});
}

void SharedTrigger::discount(Duration stalled, Time now) {
  if (event_time_ == nullptr) return;
  host_.tell(now, [&](Trigger&, TriggerContext& ctx) { event_time_->discount(stalled, ctx); });
}

std::string SharedTrigger::play(const StreamEvent& event) {
  try {
    if (event.stalled > Duration{}) discount(event.stalled, event.at);
    if (event_time_ != nullptr) {
      event_time_->set_clock_lag(event.clock_lag);
      event_time_->set_provenance(event.from.get());
    }
    if (event.kind == Kind::notice && event_time_ != nullptr) {
      host_.tell(event.at,
                 [&](Trigger&, TriggerContext& ctx) { event_time_->on_notice(*event.from, ctx); });
    }
    if (event.kind == Kind::object) host_.give(event.object, event.at);
    if (event.kind == Kind::timer) host_.ring(event.at);
    if (event.kind == Kind::close) host_.close(event.at);
    return {};
  } catch (...) {
    if (event.object) host_.take(event.object->ref().id);
    return describe() + " failed: " + describe_thrown();
  }
}

std::string SharedTrigger::tell(StreamEvent event) {
  const Duration stalled = take_stalled(event.at);
  if (host_.timer() != never) event.stalled = std::max(event.stalled, stalled);
  is_reset_ = false;
  std::string error = play(event);
  if (event.object && !is_advance(event.object->ref())) has_stored_objects_ = true;
  if (scope_.is_server) unsaved_.push_back(std::move(event));
  TriggerEffects effects = std::exchange(effects_, {});
  std::ranges::move(effects.firings, std::back_inserter(out_.firings));
  for (ObjectPtr& object : effects.diverted) divert(std::move(object));
  return error;
}

void SharedTrigger::tell_or_report(StreamEvent event) {
  std::string error = tell(std::move(event));
  if (!error.empty()) out_.errors.push_back(std::move(error));
}

void SharedTrigger::divert(ObjectPtr object) {
  if (plan().type.drops_late) return;
  if (late_bucket_of(*scope_.plan, host_.index())) {
    return out_.diverted.push_back({host_.index(), std::move(object)});
  }
  keep(out_.late[host_.index()], std::move(object));
}

void SharedTrigger::keep(Checkpoint::Late& late, ObjectPtr object) const {
  if (late.objects.empty()) {
    late.trigger = plan().name;
    late.first =
        describe_lateness(object->ref(), event_time_ ? event_time_->watermark() : std::nullopt);
  }
  late.objects.push_back(std::move(object));
}

std::string SharedTrigger::give(const ObjectPtr& object, const ProvenancePtr& from) {
  // It may have been sent to an older version's trigger of another kind.
  if (event_time_ == nullptr && is_advance(object->ref())) return {};
  if (!from || !from->is_notice()) {
    return tell({Kind::object, scope_.now, object, {}, scope_.clock_lag, from});
  }
  notify(from);
  return {};
}

void SharedTrigger::notify(ProvenancePtr notice) {
  tell_or_report({Kind::notice, scope_.now, {}, {}, scope_.clock_lag, std::move(notice)});
}

void SharedTrigger::give_or_keep(const ObjectPtr& object, const ProvenancePtr& from) {
  std::string error = give(object, from);
  if (error.empty()) return;
  auto& [first_error, objects] = out_.refused[host_.index()];
  if (first_error.empty()) first_error = std::move(error);
  keep(objects, object);
}

void SharedTrigger::close() { tell_or_report({Kind::close, scope_.now}); }

bool SharedTrigger::reset_watermark() {
  if (event_time_ == nullptr || is_reset_) return false;
  close();
  return is_reset_ = true;
}

void SharedTrigger::connect() {
  if (event_time_ == nullptr) return;
  const Plan& app = *scope_.plan;
  TriggerWiring wiring{
      .name = plan().name, .feeds_itself = plan().feeds_itself, .hears_calls = plan().hears_calls};
  for (const TriggerIndex other : plan().upstream)
    wiring.upstream.push_back(app.triggers[other].name);
  for (const SourcePlan& source : app.sources) {
    if (app.functions[source.run].reaches[plan().bucket]) wiring.sources.push_back(source.name);
  }
  event_time_->connect(wiring);
}

bool SharedTrigger::restore(const Stream& stream) {
  if (!stream.log.empty() && stream.image.signature != plan().signature) return false;
  try {
    if (!host_.restore(plan(), stream.image)) return false;
  } catch (...) {
    scope_.out.warnings.push_back(
        {describe() +
         " cannot restore its state, and hears its objects again: " + describe_thrown()});
    return false;
  }
  // What these events fired was stored with them.
  for (const StreamEvent& event : stream.log) {
    play(event);
    effects_ = {};
  }
  return true;
}

void SharedTrigger::replay(const Stream& stream) {
  host_.take_counts(stream.image);
  std::vector<ObjectPtr> objects = stream.image.held;
  // There is a log here only if the trigger that wrote it is not available. Its objects may have
  // fired already, but none may be lost.
  for (const StreamEvent& event : stream.log) {
    if (event.object) objects.push_back(event.object);
  }
  // They were in time, so other settings must not make them late.
  if (event_time_ != nullptr) {
    std::ranges::stable_sort(objects, {}, [](const auto& one) { return one->ref().event_time; });
  }
  const auto from = std::make_shared<const Provenance>(Provenance{Provenance::Kind::replay});
  for (const ObjectPtr& object : objects) give_or_keep(scope_.renew(*object), from);
}

TriggerImage SharedTrigger::take_image() {
  TriggerImage image;
  try {
    image = host_.image(plan(), scope_.last_object);
  } catch (...) {
    scope_.out.warnings.push_back({describe() + " cannot save its state: " + describe_thrown()});
    image = {plan().name, plan().signature, {}, host_.held(), scope_.last_object};
  }
  unsaved_.clear();
  saved_count_ = image.held.size();
  has_stored_objects_ = !image.held.empty();
  needs_image_ = false;
  saves_state_ = !image.state.empty();
  return image;
}

/// An image costs as much as it holds. This keeps the cost of an event constant, and the log from
/// holding more than twice as many objects as the trigger does.
std::size_t SharedTrigger::most_saved() const {
  const std::size_t held = host_.held_count();
  if (event_time_ == nullptr) return 2 * held;
  if (held > 0) return 2 * held + event_time_->extra_entries();
  // A drain must leave no log, or the version could not retire.
  return has_stored_objects_ ? 0 : event_time_->fired_entries();
}

void SharedTrigger::take_change(Changes& changes) {
  if (!has_changed()) return;
  Changes::StreamChange& change = changes.streams.emplace_back();
  change.trigger = plan().name;
  if (event_time_ != nullptr) {
    changes.watermarks.push_back(
        {change.trigger, event_time_->watermark(), host_.diverted_count()});
  }
  saved_count_ += unsaved_.size();
  if (needs_image_ || !saves_state_ || saved_count_ > most_saved()) {
    change.image = take_image();
  } else {
    change.events = std::exchange(unsaved_, {});
  }
}

}  // namespace sakia::impl
