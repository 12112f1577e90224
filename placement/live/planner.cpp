#include "placement/live/planner.hpp"

#include "placement/baselines.hpp"
#include "placement/commits.hpp"
#include "placement/cost.hpp"
#include "placement/greedy.hpp"
#include "placement/replicas.hpp"

#include <numeric>
#include <set>

namespace sakia::impl::placement {
namespace {

/// A new placement must cost at most this part of what the present one does.
constexpr double worth_a_move = 0.95;
/// A replica goes after so many steps with no call that runs there.
constexpr int most_idle_steps = 3;

/// Replicas that fit their nodes.
class FittingReplicas {
 public:
  explicit FittingReplicas(const Instance& instance)
      : instance_{instance},
        made_{instance, Placement::in_cloud(instance)},
        used_mb_(instance.tree.size()) {}

  /// Adds all of them or none.
  bool add(const CollectionSet& collections, NodeIndex node) {
    CollectionSet lacking = collections;
    std::erase_if(lacking, [&](CollectionIndex one) { return made_.holds(one, node); });
    const double used_mb = used_mb_[node] + instance_.size_mb(lacking);
    if (!instance_.tree[node].fits(used_mb)) return false;
    used_mb_[node] = used_mb;
    for (const CollectionIndex one : lacking) made_.add(one, node);
    return true;
  }

  [[nodiscard]] Replicas& made() { return made_; }

 private:
  const Instance& instance_;
  Replicas made_;
  std::vector<double> used_mb_;
};

/// `wanted` as a live cluster can have it. The model lets a call fetch what its node lacks. Here
/// the node keeps that if it has room, for the busiest calls first, or else the calls go elsewhere.
Placement made_live(const Instance& instance, const Placement& wanted,
                    const std::vector<NodeIndex>& runs_on) {
  FittingReplicas shelves{instance};
  for (CollectionIndex index = 0; index < instance.collections.size(); ++index) {
    if (!instance.collections[index].is_strong) continue;
    std::set<CollectionIndex> needs{index};
    for (const Function& function : instance.functions) {
      if (!function.needs_leader() || function.strong != index) continue;
      needs.insert(function.eventual.begin(), function.eventual.end());
    }
    WriteRates writers;
    for (const auto& [function, node, rate] : instance.demand) {
      const Function& called = instance.functions[function];
      if (called.needs_leader() && called.strong == index) writers[node] += rate;
    }
    const NodeIndex leader =
        live_leader(instance.tree, wanted.leaders[index], wanted.replicas[index], writers);
    if (shelves.add({needs.begin(), needs.end()}, leader)) shelves.made().set_leader(index, leader);
  }
  for (CollectionIndex index = 0; index < instance.collections.size(); ++index) {
    for (const NodeIndex node : wanted.replicas[index]) shelves.add({index}, node);
  }
  std::vector<std::size_t> busiest_first(runs_on.size());
  std::iota(busiest_first.begin(), busiest_first.end(), 0);
  std::ranges::stable_sort(busiest_first, std::greater{},
                           [&](std::size_t i) { return instance.demand[i].rate; });
  for (const std::size_t i : busiest_first) {
    const Function& function = instance.functions[instance.demand[i].function];
    if (!function.needs_leader()) shelves.add(function.uses(), runs_on[i]);
  }
  return shelves.made().placement();
}

Arrangement arranged(const Instance& instance, const Placement& placement) {
  const Tree& tree = instance.tree;
  const Replicas replicas{instance, placement};
  Arrangement made{placement, {}};
  for (const Function& function : instance.functions) {
    std::vector<NodeIndex> able;
    const CollectionSet uses = function.uses();
    for (NodeIndex node = 0; node < tree.size(); ++node) {
      const bool may =
          !function.needs_leader() || replicas.leader(function.strong.value_or(0)) == node;
      if (may && std::ranges::all_of(uses, [&](auto one) { return replicas.holds(one, node); })) {
        able.push_back(node);
      }
    }
    std::vector<NodeIndex>& sites = made.sites.emplace_back();
    for (NodeIndex from = 0; from < tree.size(); ++from) {
      sites.push_back(std::ranges::min(able, {}, [&](NodeIndex node) {
        return 2 * tree.path(from, node).latency_ms + function.time_ms / tree[node].speed;
      }));
    }
  }
  return made;
}

double objective_of(const Instance& instance, const Arrangement& arrangement) {
  Plan plan{arrangement, {}};
  for (const Demand& demand : instance.demand) {
    plan.runs_on.push_back(arrangement.sites[demand.function][demand.node]);
  }
  return score(instance, plan).objective;
}

/// Equal for instances that differ only in their demand, sizes and times.
std::string shape_of(const Instance& instance) {
  std::string shape;
  for (NodeIndex index = 0; index < instance.tree.size(); ++index) {
    const Node& node = instance.tree[index];
    shape += node.name + '\0';
    for (const double part : {static_cast<double>(node.parent), node.speed, node.storage_mb,
                              node.link.latency_ms, node.link.bandwidth_mb_s}) {
      shape += std::to_string(part) + ' ';
    }
  }
  for (const Collection& one : instance.collections) shape += one.name + '\0';
  for (const Function& function : instance.functions) {
    shape += function.name + '\0' + (function.writes ? 'w' : 'r');
    for (const CollectionIndex one : function.uses()) shape += std::to_string(one) + ' ';
  }
  return shape;
}

}  // namespace

Plan LivePlanner::propose(const Instance& instance) {
  if (policy_ == Policy::cloud_data) return plan_of(instance, cloud_data);
  if (policy_ == Policy::greedy) return place_greedily(instance);
  if (policy_ == Policy::exact) return scheduled(instance, exact_(instance));
  std::string shape = shape_of(instance);
  if (!local_ || shape != local_shape_) local_.emplace(instance);
  local_shape_ = std::move(shape);
  return scheduled(instance, local_->step(instance, step_s_));
}

Placement LivePlanner::recall(const Instance& instance) const {
  Placement last = Placement::in_cloud(instance);
  for (CollectionIndex index = 0; index < instance.collections.size(); ++index) {
    const auto kept = kept_.find(instance.collections[index].name);
    for (NodeIndex node = root + 1; kept != kept_.end() && node < instance.tree.size(); ++node) {
      const std::string& name = instance.tree[node].name;
      if (kept->second.holders.contains(name)) last.replicas[index].push_back(node);
      if (kept->second.leader == name) last.leaders[index] = node;
    }
  }
  return last;
}

void LivePlanner::keep(const Instance& instance, Arrangement& arrangement) {
  std::set<std::pair<CollectionIndex, NodeIndex>> used;
  for (const Demand& demand : instance.demand) {
    for (const CollectionIndex one : instance.functions[demand.function].uses()) {
      used.emplace(one, arrangement.sites[demand.function][demand.node]);
    }
  }
  std::map<std::string, Kept> next;
  for (CollectionIndex index = 0; index < instance.collections.size(); ++index) {
    const std::string& name = instance.collections[index].name;
    Kept& kept = next[name];
    for (const NodeIndex node : arrangement.replicas[index]) {
      const std::string& holder = instance.tree[node].name;
      const bool is_used = instance.demand.empty() || used.contains({index, node});
      const int idle_steps = is_used ? 0 : kept_[name].holders[holder] + 1;
      if (idle_steps >= most_idle_steps) continue;
      kept.holders[holder] = idle_steps;
      if (node == arrangement.leaders[index]) kept.leader = holder;
    }
  }
  kept_ = std::move(next);
  arrangement = arranged(instance, made_live(instance, recall(instance), {}));
}

Arrangement LivePlanner::plan(const Instance& instance) {
  if (policy_ == Policy::cloud_only) {
    return {Placement::in_cloud(instance),
            std::vector(instance.functions.size(), std::vector(instance.tree.size(), root))};
  }
  Arrangement best = arranged(instance, made_live(instance, recall(instance), {}));
  if (!instance.demand.empty()) {
    const Plan wanted = propose(instance);
    Arrangement next = arranged(instance, made_live(instance, wanted, wanted.runs_on));
    if (objective_of(instance, next) < worth_a_move * objective_of(instance, best)) {
      best = std::move(next);
    }
  }
  keep(instance, best);
  return best;
}

}  // namespace sakia::impl::placement
