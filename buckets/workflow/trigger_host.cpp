#include "buckets/workflow/trigger_host.hpp"

#include "buckets/workflow/backlog.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

bool pass_source(Trigger& trigger, TriggerEvent::Kind kind, const Source& source,
                 TriggerContext& ctx) {
  using enum TriggerEvent::Kind;
  if (kind == source_started) trigger.on_source_started(source, ctx);
  if (kind == source_finished) trigger.on_source_finished(source, ctx);
  return kind == source_failed && trigger.on_source_failed(source, ctx);
}

/// Brings a trigger's state up to date. What it did on these events is in the checkpoint already.
class LogPlayer final : private TriggerContext {
 public:
  void play(Trigger& trigger, const TriggerEvent& event) {
    using enum TriggerEvent::Kind;
    now_ = event.at;
    if (event.kind == object) return trigger.on_object(event.object, *this);
    if (event.kind == expect) return trigger.on_expect(*event.expectation, *this);
    if (event.kind == timer) return trigger.on_timer(*this);
    if (event.kind == close) return trigger.on_close(*this);
    pass_source(trigger, event.kind, {event.source, event.function}, *this);
  }

 private:
  [[nodiscard]] Time now() const override { return now_; }
  void fire(std::span<const ObjectId> /*objects*/, const FireOptions& /*options*/) override {}
  void drop(ObjectId /*object*/) override {}
  void divert(ObjectId /*object*/) override {}
  void set_timer(std::optional<Time> /*time*/) override {}
  void rerun(SourceId /*source*/) override {}
  void finish() override {}

  Time now_;
};

}  // namespace

void TriggerHost::give(ObjectPtr object, Time now) {
  now_ = now;
  closed_ = false;
  const ObjectRef& ref = object->ref();
  slots_.push_back({ref.id, object});
  ++held_count_;
  held_size_ += backlog_size(*object);
  if (logs_events()) changes_->add({TriggerEvent::Kind::object, now, ref});
  trigger_->on_object(ref, *this);
}

void TriggerHost::ring(Time now) {
  now_ = now;
  timer_ = never;
  if (logs_events()) changes_->add({TriggerEvent::Kind::timer, now});
  trigger_->on_timer(*this);
}

void TriggerHost::close(Time now) {
  now_ = now;
  closed_ = true;
  if (logs_events()) changes_->add({TriggerEvent::Kind::close, now});
  trigger_->on_close(*this);
}

void TriggerHost::expect(const std::shared_ptr<const Expectation>& expectation, Time now) {
  now_ = now;
  if (logs_events()) changes_->add({TriggerEvent::Kind::expect, now, {}, expectation});
  trigger_->on_expect(*expectation, *this);
}

bool TriggerHost::tell_of_source(TriggerEvent::Kind kind, const Source& source, Time now) {
  now_ = now;
  if (logs_events()) changes_->add({kind, now, {}, {}, source.id, std::string{source.function}});
  return pass_source(*trigger_, kind, source, *this);
}

TriggerImage TriggerHost::image(const TriggerPlan& plan, std::uint64_t last_object) const {
  return {plan.name, plan.signature, trigger_->save(), held(),         last_object,
          timer_,    finished_,      closed_,          diverted_count_};
}

void TriggerHost::note_changes_since(const TriggerImage& image, const CheckpointPolicy& policy) {
  const std::uint64_t size = image.state.size();
  changes_ = std::make_unique<TriggerChanges>(
      TriggerChanges{ObjectId{image.last_object}, size, size > policy.small_state});
}

std::pair<TriggerImage, TriggerChanges> TriggerHost::take_changes(const TriggerPlan& plan,
                                                                  std::uint64_t last_object,
                                                                  const CheckpointPolicy& policy) {
  if (!changes_) {
    TriggerImage first = image(plan, last_object);
    note_changes_since(first, policy);
    return {std::move(first), TriggerChanges{}};
  }
  TriggerChanges taken = std::move(*changes_);
  TriggerImage made{
      plan.name,           {}, {}, {}, last_object, timer_, finished_, closed_, diverted_count_,
      std::move(taken.log)};
  for (auto slot = std::ranges::upper_bound(slots_, taken.last_object, {}, &Slot::id);
       slot != slots_.end(); ++slot) {
    if (slot->object) made.held.push_back(slot->object);
  }
  if (taken.keeps_state) {
    *changes_ = {ObjectId{last_object}, taken.state_size, true};
  } else {
    made.state = trigger_->save();
    note_changes_since(made, policy);
  }
  return {std::move(made), std::move(taken)};
}

bool TriggerHost::restore(const TriggerPlan& plan, const TriggerImage& image) {
  if (image.signature != plan.signature &&
      !(event_time() && event_time()->can_restore(image.state)))
    return false;
  // A trigger that holds objects and saves nothing has not implemented `save`.
  if (image.state.empty() && !image.held.empty()) return false;
  if (!image.state.empty()) trigger_->restore(image.state);
  for (const TriggerEvent& event : image.log) LogPlayer{}.play(*trigger_, event);
  for (const ObjectPtr& object : image.held) slots_.push_back({object->ref().id, object});
  held_count_ = slots_.size();
  for (const ObjectPtr& object : image.held) held_size_ += backlog_size(*object);
  timer_ = image.timer;
  finished_ = image.has_finished;
  closed_ = image.is_closed;
  take_counts(image);
  return true;
}

std::vector<ObjectPtr> TriggerHost::held() const {
  std::vector<ObjectPtr> objects;
  for (const Slot& slot : slots_) {
    if (slot.object) objects.push_back(slot.object);
  }
  return objects;
}

std::vector<TriggerHost::Slot>::iterator TriggerHost::position(ObjectId object) {
  const auto first = slots_.begin() + static_cast<std::ptrdiff_t>(first_);
  if (first == slots_.end() || first->id >= object) return first;
  if (slots_.back().id < object) return slots_.end();
  // IDs rise by at least 1, which bounds its place from both ends, and mostly fixes it.
  const auto last = slots_.end() - 1;
  const auto most_steps = [&](ObjectId from, ObjectId to) {
    const std::uint64_t rise = static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
    return static_cast<std::ptrdiff_t>(std::min<std::uint64_t>(rise, last - first));
  };
  return std::partition_point(last - most_steps(object, last->id),
                              first + most_steps(first->id, object),
                              [&](const Slot& slot) { return slot.id < object; });
}

const ObjectPtr& TriggerHost::find(ObjectId object) {
  const auto slot = position(object);
  if (slot == slots_.end() || slot->id != object || !slot->object) {
    throw Error{"it named an object that it does not hold"};
  }
  return slot->object;
}

ObjectPtr TriggerHost::take(ObjectId object) {
  const auto slot = position(object);
  if (slot == slots_.end() || slot->id != object || !slot->object) return nullptr;
  ObjectPtr taken = std::move(slot->object);
  --held_count_;
  held_size_ -= backlog_size(*taken);
  if (changes_ && object <= changes_->last_object) changes_->released.push_back(taken);
  if (held_count_ * 2 < slots_.size()) {
    std::erase_if(slots_, [](const Slot& s) { return !s.object; });
    first_ = 0;
  }
  while (first_ < slots_.size() && !slots_[first_].object) ++first_;
  return taken;
}

void TriggerHost::fire(std::span<const ObjectId> objects, const FireOptions& options) {
  std::vector<ObjectPtr> inputs;
  inputs.reserve(objects.size());
  for (const ObjectId object : objects) inputs.push_back(find(object));
  if (!options.keep) {
    for (const ObjectId object : objects) take(object);
  }
  effects_.firings.push_back({index_, std::move(inputs), options.params});
}

void TriggerHost::drop(ObjectId object) {
  find(object);
  take(object);
}

void TriggerHost::divert(ObjectId object) {
  effects_.diverted.push_back(find(object));
  ++diverted_count_;
  take(object);
}

std::string TriggerHost::describe_wait() const {
  const std::string need = trigger_->waiting_for();
  if (!need.empty()) return "waits for " + need;
  return "still holds " + std::to_string(held_count_) + (held_count_ == 1 ? " object" : " objects");
}

std::string describe_thrown() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "it threw something that is no std::exception";
  }
}

std::string describe_trigger(const Plan& plan, TriggerIndex trigger) {
  const TriggerPlan& described = plan.triggers[trigger];
  return "the " + described.kind + " trigger on bucket " +
         quote(plan.buckets[described.bucket].name);
}

}  // namespace sakia::impl
