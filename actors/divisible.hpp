// Which apps several shards of a server may serve, although their requests are not independent.
#pragma once

#include "actors/app_handle.hpp"
#include "core/plan.hpp"

#include <algorithm>
#include <memory>

namespace sakia::impl {

inline bool has_serial(const Plan& plan) {
  return std::ranges::any_of(plan.spec.functions, &FunctionSpec::is_serial);
}

/// Whether it has `serial` functions, and the groups in which a request fires them are known as it
/// begins: each is started only by a call, or by a put through a stateless trigger. A visitor's
/// request has no group.
inline bool is_divisible_by_group(const Plan& plan) {
  const auto fires_later = [&](const TriggerPlan& trigger) {
    const auto sends_there = [&](const FunctionPlan& function) {
      return std::ranges::binary_search(function.sends, trigger.bucket);
    };
    const auto diverts_there = [&](const TriggerPlan& other) {
      return other.late_bucket == trigger.bucket;
    };
    return plan.functions[trigger.run].spec.is_serial &&
           (trigger.type.scope != TriggerType::Scope::stateless ||
            plan.buckets[trigger.bucket].is_external ||
            std::ranges::any_of(plan.functions, sends_there) ||
            std::ranges::any_of(plan.triggers, diverts_there));
  };
  return has_serial(plan) && plan.spec.routes.empty() && plan.sources.empty() &&
         std::ranges::none_of(plan.triggers, fires_later);
}

/// Several nodes can serve the app if this `has_independent_requests`.
inline Plan without_divided_groups(Plan plan) {
  if (!is_divisible_by_group(plan)) return plan;
  for (FunctionSpec& function : plan.spec.functions) function.is_serial = false;
  return plan;
}

inline bool is_across_requests(const TriggerPlan& trigger) {
  return trigger.type.scope == TriggerType::Scope::app;
}

/// Whether only firings of cross-request triggers run it, and calls that name it.
inline bool is_only_fired_across_requests(const Plan& plan, FunctionIndex function) {
  bool is_fired = false;
  for (const TriggerPlan& trigger : plan.triggers) {
    if (trigger.run != function) continue;
    if (!is_across_requests(trigger)) return false;
    is_fired = true;
  }
  return is_fired && plan.entry != function && plan.spec.routes.empty();
}

/// As `AppHandle::may_span_shards`, for a server. One that is alone divides groups among its
/// shards, and they all feed the cross-request triggers of the first.
inline bool may_span_served_shards(AppHandle app, bool is_in_cluster) {
  if (is_in_cluster || !app.plan->sources.empty()) return app.may_span_shards();
  Plan rest = without_divided_groups(*app.plan);
  for (FunctionIndex i = 0; i < rest.functions.size(); ++i) {
    // The first shard keeps that limit, since the `GroupRouter` leads such calls there.
    if (is_only_fired_across_requests(rest, i)) rest.spec.functions[i].max_concurrency.reset();
  }
  std::erase_if(rest.triggers, is_across_requests);
  app.plan = std::make_shared<const Plan>(std::move(rest));
  return app.may_span_shards();
}

}  // namespace sakia::impl
