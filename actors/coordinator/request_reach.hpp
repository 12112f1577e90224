#pragma once

#include "buckets/checkpoint.hpp"
#include "core/plan.hpp"

#include <algorithm>

namespace sakia::impl {

/// Whether the call or put that begins with `first` can lead to a send to that bucket.
inline bool may_send_to(const Plan& plan, const Checkpoint& first, BucketIndex bucket) {
  const auto call_leads_there = [&](const Checkpoint::Call& call) {
    return std::ranges::any_of(plan.functions, [&](const FunctionPlan& function) {
      return function.reaches[bucket] && function.spec.name == call.function;
    });
  };
  if (first.sends.empty()) return std::ranges::any_of(first.calls, call_leads_there);
  const std::string& target = first.sends.front().bucket;  // A put has only one.
  const auto trigger_leads_there = [&](const TriggerPlan& trigger) {
    return trigger.type.scope != TriggerType::Scope::app &&
           plan.functions[trigger.run].reaches[bucket] &&
           plan.buckets[trigger.bucket].name == target;
  };
  return plan.buckets[bucket].name == target ||
         std::ranges::any_of(plan.triggers, trigger_leads_there);
}

}  // namespace sakia::impl
