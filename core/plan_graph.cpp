#include "core/plan_graph.hpp"

#include "core/graph.hpp"

#include <algorithm>
#include <set>
#include <string_view>
#include <utility>

namespace sakia::impl {
namespace {

enum class Reach { within_request, across_requests };

/// Its vertices are the functions, then the buckets.
Graph flow_of(const Plan& plan, Reach paths) {
  const auto first_bucket = static_cast<Vertex>(plan.functions.size());
  Graph graph;
  for (const FunctionPlan& function : plan.functions) {
    auto& edges = graph.emplace_back();
    for (const BucketIndex bucket : function.sends) edges.push_back(first_bucket + bucket);
  }
  for (const BucketPlan& bucket : plan.buckets) {
    auto& edges = graph.emplace_back();
    for (const TriggerIndex index : bucket.triggers) {
      const TriggerPlan& trigger = plan.triggers[index];
      if (paths == Reach::within_request && trigger.type.scope == TriggerType::Scope::app) continue;
      edges.push_back(trigger.run);
      if (trigger.late_bucket) edges.push_back(first_bucket + *trigger.late_bucket);
    }
  }
  return graph;
}

/// A batch that leads to an event-time trigger must keep the order of requests too.
void trace_order(Plan& plan) {
  std::vector<BucketIndex> ordered;
  for (const TriggerPlan& trigger : plan.triggers) {
    if (trigger.type.in_request_order) ordered.push_back(trigger.bucket);
  }
  for (TriggerPlan& trigger : plan.triggers) {
    if (trigger.type.scope != TriggerType::Scope::app) continue;
    const FunctionPlan& function = plan.functions[trigger.run];
    trigger.fires_in_order = function.spec.max_concurrency == 1U;
    if (std::ranges::any_of(ordered, [&](BucketIndex to) { return function.reaches_across[to]; })) {
      trigger.type.in_request_order = true;
    }
  }
}

/// The functions that calls, routes and schedules start.
std::vector<FunctionIndex> called_functions(const Plan& plan) {
  std::set<std::string_view> names{plan.spec.entry};
  for (const ScheduleSpec& schedule : plan.spec.schedules) names.insert(schedule.run);
  for (const RouteSpec& route : plan.spec.routes) {
    names.insert(route.run);
    if (route.on_response) names.insert(*route.on_response);
  }
  std::vector<FunctionIndex> called;
  for (FunctionIndex i = 0; i < plan.functions.size(); ++i) {
    if (names.contains(plan.functions[i].spec.name)) called.push_back(i);
  }
  return called;
}

/// Late objects come too rarely for a watermark to wait for them.
bool takes_late_objects(const Plan& plan, const TriggerPlan& trigger) {
  return std::ranges::count(plan.triggers, trigger.bucket, &TriggerPlan::late_bucket) > 0 &&
         std::ranges::none_of(plan.functions, [&](const FunctionPlan& function) {
           return std::ranges::binary_search(function.sends, trigger.bucket);
         });
}

/// Finds what leads to a trigger with a watermark. Those in a cycle cannot wait for each other.
void trace_watermark(Plan& plan, TriggerIndex index, const std::vector<FunctionIndex>& called) {
  TriggerPlan& trigger = plan.triggers[index];
  const auto reaches = [&](FunctionIndex from) -> bool {
    return plan.functions[from].reaches[trigger.bucket];
  };
  trigger.hears_calls = std::ranges::any_of(called, reaches);
  for (TriggerIndex i = 0; i < plan.triggers.size(); ++i) {
    TriggerPlan& other = plan.triggers[i];
    if (other.type.scope != TriggerType::Scope::app || !reaches(other.run)) continue;
    if (i != index && takes_late_objects(plan, other)) continue;
    if (i == index) {
      trigger.feeds_itself = true;
    } else if (other.type.has_watermark &&
               !plan.functions[trigger.run].reaches_across[other.bucket]) {
      trigger.upstream.push_back(i);
      other.has_downstream = true;
    } else {
      trigger.hears_calls = true;
    }
  }
}

}  // namespace

void trace_paths(Plan& plan) {
  const std::size_t count = plan.functions.size();
  const Graph whole = flow_of(plan, Reach::across_requests);
  auto within = reach_table(flow_of(plan, Reach::within_request), count);
  auto across = reach_table(whole, count);
  auto rank = static_cast<std::uint32_t>(count);
  for (const auto& component : components_downstream_first(whole)) {
    for (const Vertex vertex : component) {
      if (vertex >= count) continue;
      FunctionPlan& function = plan.functions[vertex];
      function.reaches = std::move(within[vertex]);
      function.reaches_across = std::move(across[vertex]);
      function.rank = --rank;
    }
  }
  trace_order(plan);
  const std::vector<FunctionIndex> called = called_functions(plan);
  for (TriggerIndex i = 0; i < plan.triggers.size(); ++i) {
    if (plan.triggers[i].type.has_watermark) trace_watermark(plan, i, called);
  }
}

}  // namespace sakia::impl
