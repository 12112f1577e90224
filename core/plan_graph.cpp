#include "core/plan_graph.hpp"

#include "core/graph.hpp"

#include <algorithm>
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
}

}  // namespace sakia::impl
