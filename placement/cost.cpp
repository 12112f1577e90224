#include "placement/cost.hpp"

#include "placement/replicas.hpp"

#include <map>

namespace sakia::impl::placement {
namespace {

/// For each node, the most of 2·latency + time / speed, over the nodes in its subtree and over
/// the others.
class Farthest {
 public:
  Farthest(const Tree& tree, double time_ms) : inside(tree.size()), outside(tree.size(), -endless) {
    std::vector<double> second(tree.size(), -endless);
    for (NodeIndex node = 0; node < tree.size(); ++node) inside[node] = time_ms / tree[node].speed;
    for (NodeIndex node = tree.size() - 1; node != root; --node) {
      const NodeIndex parent = tree[node].parent;
      const double ms = inside[node] + 2 * tree[node].link.latency_ms;
      second[parent] = std::max(second[parent], std::min(inside[parent], ms));
      inside[parent] = std::max(inside[parent], ms);
    }
    for (NodeIndex node = 1; node < tree.size(); ++node) {
      const NodeIndex parent = tree[node].parent;
      const double link_ms = 2 * tree[node].link.latency_ms;
      const bool is_the_most = inside[node] + link_ms >= inside[parent];
      outside[node] = link_ms + std::max(outside[parent], (is_the_most ? second : inside)[parent]);
    }
  }

  std::vector<double> inside;
  std::vector<double> outside;
};

/// The dearest fetch of anything takes one of these: for each link, the longest path through it.
std::vector<Path> worst_paths(const Tree& tree) {
  const Farthest far{tree, 0};
  std::map<double, double> longest;
  for (NodeIndex node = 1; node < tree.size(); ++node) {
    double& latency_ms = longest[tree[node].link.bandwidth_mb_s];
    latency_ms = std::max(latency_ms, (far.inside[node] + far.outside[node]) / 2);
  }
  std::vector<Path> paths;
  for (const auto& [bandwidth, latency_ms] : longest) {
    if (paths.empty() || latency_ms > paths.back().latency_ms)
      paths.push_back({latency_ms, bandwidth});
  }
  return paths;
}

}  // namespace

Weights weights_of(const Instance& instance) {
  const std::vector<Path> paths = worst_paths(instance.tree);
  std::vector<double> worst_fetch_ms;
  double most_mb = 0;
  for (const Collection& collection : instance.collections) {
    most_mb += instance.tree.size() * collection.size_mb;
    double& ms = worst_fetch_ms.emplace_back();
    for (const Path& path : paths) ms = std::max(ms, path.fetch_ms(collection.size_mb));
  }

  double most_load = 0;
  std::map<double, std::vector<Demand>> by_time;
  for (const Demand& demand : instance.demand) {
    const Function& function = instance.functions[demand.function];
    by_time[function.time_ms].push_back(demand);
    for (const CollectionIndex collection : function.eventual) {
      most_load += demand.rate * worst_fetch_ms[collection];
    }
  }
  for (const auto& [time_ms, demands] : by_time) {
    const Farthest far{instance.tree, time_ms};
    for (const Demand& demand : demands) {
      most_load += demand.rate * std::max(far.inside[demand.node], far.outside[demand.node]);
    }
  }
  return {most_load > 0 ? 1 / most_load : 0, most_mb > 0 ? instance.alpha / most_mb : 0};
}

Score score(const Instance& instance, const Plan& plan) {
  const Replicas replicas{instance, plan};
  Score result{.used_mb = std::vector<double>(instance.tree.size())};
  for (std::size_t i = 0; i < plan.replicas.size(); ++i) {
    const double size_mb = instance.collections[i].size_mb;
    for (const NodeIndex node : plan.replicas[i]) result.used_mb[node] += size_mb;
    result.storage_mb += size_mb * static_cast<double>(plan.replicas[i].size());
  }
  double load = 0;
  double rate = 0;
  for (std::size_t i = 0; i < plan.runs_on.size(); ++i) {
    const Demand& demand = instance.demand[i];
    result.ms.push_back(2 * instance.tree.path(demand.node, plan.runs_on[i]).latency_ms +
                        replicas.stay_ms(instance.functions[demand.function], plan.runs_on[i]));
    load += demand.rate * result.ms.back();
    rate += demand.rate;
  }
  result.mean_ms = rate > 0 ? load / rate : 0;
  result.objective = weights_of(instance).objective(load, result.storage_mb);
  return result;
}

}  // namespace sakia::impl::placement
