#include "buckets/workflow/late_objects.hpp"

#include "buckets/workflow/trigger_host.hpp"
#include "core/event_time_trigger.hpp"
#include "core/text.hpp"

namespace sakia::impl {

std::optional<BucketIndex> late_bucket_of(const Plan& plan, TriggerIndex trigger) {
  const auto bucket = plan.triggers[trigger].late_bucket;
  return bucket && !plan.buckets[*bucket].triggers.empty() ? bucket : std::nullopt;
}

std::string describe_lateness(const ObjectRef& object, std::optional<Time> watermark) {
  const std::string key = object.key.empty() ? "" : "the key " + quote(object.key) + " and ";
  if (!object.event_time) return key + "no event time";
  return key + "the event time " + epoch_milliseconds(*object.event_time) + " ms" +
         (watermark ? ", behind the watermark of " + epoch_milliseconds(*watermark) + " ms" : "");
}

std::string describe_late(const Plan& plan, TriggerIndex trigger, const Checkpoint::Late& late,
                          bool can_retry) {
  const std::size_t count = late.objects.size();
  const auto bucket = plan.triggers[trigger].late_bucket;
  return describe_trigger(plan, trigger) +
         (count == 1 ? " got a late object, with "
                     : " got " + std::to_string(count) + " late objects, the first with ") +
         late.first + "; " +
         (bucket ? "give the late bucket " + quote(plan.buckets[*bucket].name) + " a trigger"
                 : R"(give the trigger a "late" bucket, more "lateness", or drop_late = true)") +
         (can_retry ? "; \"sakia retry\" then delivers late objects to that bucket" : "");
}

}  // namespace sakia::impl
