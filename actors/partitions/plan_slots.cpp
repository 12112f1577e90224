#include "actors/partitions/plan_slots.hpp"

#include <algorithm>

namespace sakia::impl {

SlotSet slots_of_call(const Plan& plan, std::string_view function,
                      std::span<const ObjectPtr> inputs) {
  const auto spec = std::ranges::find(plan.spec.functions, function, &FunctionSpec::name);
  if (spec == plan.spec.functions.end() || !spec->is_serial) return {};
  return SlotSet{}.set(slot_of(inputs.empty() ? std::string_view{} : inputs.front()->ref().group));
}

SlotSet slots_of_put(const Plan& plan, std::string_view bucket,
                     std::span<const ObjectPtr> objects) {
  SlotSet slots;
  const auto fires_serial = [&](const TriggerPlan& trigger) {
    return plan.functions[trigger.run].spec.is_serial &&
           plan.buckets[trigger.bucket].name == bucket;
  };
  if (std::ranges::none_of(plan.triggers, fires_serial)) return slots;
  for (const ObjectPtr& object : objects) slots.set(slot_of(object->ref().group));
  return slots;
}

SlotSet slots_of_checkpoint(const Plan& plan, const Checkpoint& checkpoint) {
  SlotSet slots;
  if (checkpoint.late) return slots.set();
  for (const Checkpoint::Call& call : checkpoint.calls) {
    slots |= slots_of_call(plan, call.function, call.inputs);
  }
  for (const Checkpoint::Send& send : checkpoint.sends) {
    slots |= slots_of_put(plan, send.bucket, {&send.object, 1});
  }
  for (const ChildCall& child : checkpoint.children) {
    slots |= slots_of_put(plan, child.reply_to, {&child.input, 1});
    slots |= slots_of_put(plan, child.on_failure, {&child.input, 1});
  }
  for (const TriggerImage& image : checkpoint.triggers) {
    const auto trigger = std::ranges::find(plan.triggers, image.name, &TriggerPlan::name);
    if (trigger == plan.triggers.end()) continue;
    slots |= slots_of_put(plan, plan.buckets[trigger->bucket].name, image.held);
  }
  return slots;
}

}  // namespace sakia::impl
