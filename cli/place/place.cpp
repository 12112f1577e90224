#include "cli/console.hpp"
#include "cli/place/commands.hpp"
#include "cli/place/plan_text.hpp"
#include "cli/table.hpp"
#include "placement/baselines.hpp"
#include "placement/feasibility.hpp"
#include "placement/greedy.hpp"
#include "placement/simulator/network.hpp"

#include <nlohmann/json.hpp>

namespace sakia::impl::placement {
namespace {

/// By `ExactPlan::End`.
constexpr std::array end_names{"optimal", "time-limit", "memory-limit", "solver-failed"};
constexpr std::array end_causes{"", "it reached --time-limit", "it reached --memory-limit",
                                "the solver failed"};

ExactPlan make_plan(const Instance& instance, Policy policy, const ExactLimits& limits,
                    std::uint64_t seed) {
  if (policy == Policy::exact) return solve(instance, limits);
  if (policy == Policy::greedy) return {place_greedily(instance)};
  if (policy == Policy::local) return {place_locally(instance, seed)};
  return {plan_of(instance, policy == Policy::cloud_only ? cloud_only : cloud_data)};
}

nlohmann::json plan_json(const Instance& instance, const Plan& plan, const Score& score) {
  using nlohmann::json;
  const Tree& tree = instance.tree;
  json result{{"objective", score.objective},   {"mean_ms", score.mean_ms},
              {"storage_mb", score.storage_mb}, {"replicas", json::object()},
              {"leaders", json::object()},      {"schedule", json::array()}};
  for (std::size_t i = 0; i < plan.replicas.size(); ++i) {
    const Collection& collection = instance.collections[i];
    json& holders = result["replicas"][collection.name];
    for (const NodeIndex node : plan.replicas[i]) holders.push_back(tree[node].name);
    if (collection.is_strong) result["leaders"][collection.name] = tree[plan.leaders[i]].name;
  }
  for (std::size_t i = 0; i < plan.runs_on.size(); ++i) {
    const Demand& demand = instance.demand[i];
    result["schedule"].push_back({{"function", instance.functions[demand.function].name},
                                  {"from", tree[demand.node].name},
                                  {"runs_on", tree[plan.runs_on[i]].name}});
  }
  return result;
}

}  // namespace

void place(const Arguments& given) {
  const Policy policy = given.parsed("--policy", parse_policy).value_or(Policy::greedy);
  const ExactLimits limits = read_limits(given, ExactLimits{}.time);
  const std::uint64_t seed = read_seed(given);
  if (given.flag("--json") && given.flag("--tree")) {
    throw UsageError{"--json and --tree cannot be used together"};
  }
  const Instance instance = read_instance(given);
  const ExactPlan plan = make_plan(instance, policy, limits, seed);
  if (const auto violation = find_violation(instance, plan)) {
    throw Error{std::string{name_of(policy)} + " made a plan that is not feasible: " + *violation};
  }
  const Score cost = score(instance, plan);
  const auto end = static_cast<std::size_t>(plan.end);

  if (given.flag("--json")) {
    nlohmann::json result = plan_json(instance, plan, cost);
    if (policy == Policy::exact) result.update({{"status", end_names[end]}, {"gap", plan.gap}});
    console().print(result.dump() + "\n");
    return;
  }
  Table summary{{"Policy", name_of(policy)}};
  summary.add({"Objective", figure(cost.objective)});
  if (policy == Policy::exact) {
    summary.add({"Gap", plan.end == ExactPlan::End::optimal
                            ? "0%: this is the optimum"
                            : "at most " + figure(100 * plan.gap) + "%: " + end_causes[end]});
  }
  summary.add({"Mean latency", figure(cost.mean_ms) + " ms"});
  summary.add({"Storage", figure(cost.storage_mb) + " MB"});
  console().print(summary.text() + "\n" +
                  (given.flag("--tree") ? plan_tree : plan_tables)(instance, plan, cost));
}

}  // namespace sakia::impl::placement
