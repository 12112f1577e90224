// What becomes of the objects that a cross-request trigger diverts.
#pragma once

#include "buckets/checkpoint.hpp"
#include "core/plan.hpp"

#include <optional>
#include <string>

namespace sakia::impl {

/// The trigger's `late` bucket, unless it has none or no trigger would take objects from there.
std::optional<BucketIndex> late_bucket_of(const Plan& plan, TriggerIndex trigger);

/// Such as `the key "k" and the event time 1999 ms, behind the watermark of 2001 ms`.
std::string describe_lateness(const ObjectRef& object, std::optional<Time> watermark);

/// The error of the request that keeps them.
std::string describe_late(const Plan& plan, TriggerIndex trigger, const Checkpoint::Late& late,
                          bool can_retry);

}  // namespace sakia::impl
