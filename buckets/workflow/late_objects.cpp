#include "buckets/workflow/late_objects.hpp"

#include "buckets/workflow/trigger_host.hpp"
#include "core/text.hpp"

#include <chrono>

namespace sakia::impl {
namespace {

std::string in_milliseconds(Time time) {
  const auto since_epoch = std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch();
  return std::to_string(since_epoch.count()) + " ms";
}

}  // namespace

std::optional<BucketIndex> late_bucket_of(const Plan& plan, TriggerIndex trigger) {
  const auto bucket = plan.triggers[trigger].late_bucket;
  return bucket && !plan.buckets[*bucket].triggers.empty() ? bucket : std::nullopt;
}

std::string describe_lateness(const ObjectRef& object, std::optional<Time> watermark) {
  const std::string key = object.key.empty() ? "" : "the key " + quote(object.key) + " and ";
  if (!object.event_time) return key + "no event time";
  return key + "the event time " + in_milliseconds(*object.event_time) +
         (watermark ? ", behind the watermark of " + in_milliseconds(*watermark) : "");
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
