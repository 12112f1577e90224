#include "placement/feasibility.hpp"

#include "core/text.hpp"

#include <set>

namespace sakia::impl::placement {

std::optional<std::string> find_violation(const Instance& instance, const Plan& plan) {
  const std::size_t count = instance.collections.size();
  if (plan.replicas.size() != count || plan.leaders.size() != count ||
      plan.runs_on.size() != instance.demand.size()) {
    return "it leaves out a collection or a demand";
  }
  std::set<std::pair<std::size_t, NodeIndex>> held;
  std::vector<double> used_mb(instance.tree.size());
  for (std::size_t i = 0; i < count; ++i) {
    const Collection& collection = instance.collections[i];
    if (plan.replicas[i].empty()) return quote(collection.name) + " has no replica";
    for (const NodeIndex node : plan.replicas[i]) {
      if (node >= used_mb.size() || !held.emplace(i, node).second) {
        return quote(collection.name) + " is on no such node, or twice on one";
      }
      used_mb[node] += collection.size_mb;
    }
    if (collection.is_strong && !held.contains({i, plan.leaders[i]})) {
      return "the leader of " + quote(collection.name) + " has no replica of it";
    }
  }
  for (NodeIndex node = 0; node < used_mb.size(); ++node) {
    if (used_mb[node] > instance.tree[node].storage_mb * (1 + 1e-9)) {
      return quote(instance.tree[node].name) + " holds more than its storage";
    }
  }
  for (std::size_t i = 0; i < plan.runs_on.size(); ++i) {
    const Function& function = instance.functions[instance.demand[i].function];
    const NodeIndex site = plan.runs_on[i];
    if (site >= used_mb.size()) return quote(function.name) + " runs on no such node";
    if (!function.strong) continue;
    if (!held.contains({*function.strong, site})) {
      return quote(function.name) + " runs away from its strong collection";
    }
    if (function.writes && site != plan.leaders[*function.strong]) {
      return quote(function.name) + " writes away from the leader";
    }
  }
  return std::nullopt;
}

}  // namespace sakia::impl::placement
