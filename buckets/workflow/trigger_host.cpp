#include "buckets/workflow/trigger_host.hpp"

#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {

void TriggerHost::give(ObjectPtr object, Time now) {
  now_ = now;
  closed_ = false;
  const ObjectRef& ref = object->ref();
  slots_.push_back({ref.id, object});
  ++held_count_;
  trigger_->on_object(ref, *this);
}

void TriggerHost::ring(Time now) {
  now_ = now;
  timer_ = never;
  trigger_->on_timer(*this);
}

void TriggerHost::close(Time now) {
  now_ = now;
  closed_ = true;
  trigger_->on_close(*this);
}

TriggerImage TriggerHost::image(const TriggerPlan& plan, std::uint64_t last_object) const {
  return {plan.name, plan.signature, trigger_->save(), held(),         last_object,
          timer_,    finished_,      closed_,          diverted_count_};
}

bool TriggerHost::restore(const TriggerPlan& plan, const TriggerImage& image) {
  if (image.signature != plan.signature &&
      !(event_time() && event_time()->can_restore(image.state)))
    return false;
  // A trigger that holds objects and saves nothing has not implemented `save`.
  if (image.state.empty() && !image.held.empty()) return false;
  if (!image.state.empty()) trigger_->restore(image.state);
  for (const ObjectPtr& object : image.held) slots_.push_back({object->ref().id, object});
  held_count_ = slots_.size();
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
