// Random instances, and the model written out as docs/placement.md gives it, with no shortcuts.
#pragma once

#include "placement/instance.hpp"
#include "placement/random.hpp"

#include <functional>

namespace sakia::impl::placement {

struct Size {
  std::size_t nodes, collections, functions, demands;
};

/// Up to `most` of each. Anything goes: slow roots, fast leaves, links without latency, full nodes.
inline Instance random_instance(std::uint64_t seed, Size most) {
  Random random{seed};
  const auto pick = [&](std::vector<double> values) { return random.one_of(values); };
  std::vector<Node> nodes{{"n0", root, pick({1, 4, 4, 8})}};
  for (NodeIndex node = 1, count = 1 + most.nodes / 2 + random.below((most.nodes + 1) / 2);
       node < count; ++node) {
    NodeIndex parent = node - 1;
    while (parent != root && random.below(2) == 0) parent = nodes[parent].parent;
    nodes.push_back({"n" + std::to_string(node),
                     parent,
                     pick({0.5, 1, 2, 6}),
                     pick({0, 10, 20, 30, 50, 100}),
                     {pick({0, 1, 5, 20, 40}), pick({10, 100, 1000, 10000})}});
  }
  Instance instance{{}, Tree{std::move(nodes)}, {}, pick({0, 0.01, 0.01, 0.1, 1})};
  for (std::size_t i = 0, count = most.collections - random.below(2); i < count; ++i) {
    instance.collections.push_back(
        {"c" + std::to_string(i), pick({0, 1, 5, 10, 20, 30}), random.below(2) == 0});
  }
  for (std::size_t i = 0, count = 1 + random.below(most.functions); i < count; ++i) {
    Function function{"f" + std::to_string(i), pick({0, 2, 8, 40})};
    for (CollectionIndex one = 0; one < instance.collections.size(); ++one) {
      if (random.below(instance.collections.size() + 1) >= 2) continue;
      if (instance.collections[one].is_strong) {
        function.strong = one;
      } else {
        function.eventual.push_back(one);
      }
    }
    function.writes = !function.uses().empty() && random.below(3) == 0;
    instance.functions.push_back(function);
  }
  for (std::size_t i = 0, count = 1 + random.below(most.demands); i < count; ++i) {
    instance.demand.push_back({static_cast<FunctionIndex>(random.below(instance.functions.size())),
                               static_cast<NodeIndex>(random.below(instance.tree.size())),
                               pick({0, 0.1, 0.5, 1, 3})});
  }
  return instance;
}

class Oracle {
 public:
  explicit Oracle(const Instance& instance) : instance_{instance}, count_{instance.tree.size()} {
    for (NodeIndex i = 0; i < count_; ++i) {
      for (NodeIndex j = 0; j < count_; ++j) paths_.push_back(between(i, j));
    }
    for (const Demand& demand : instance.demand) {
      double ms = 0;
      for (NodeIndex j = 0; j < count_; ++j) ms = std::max(ms, run(demand, j));
      for (const CollectionIndex c : instance.functions[demand.function].eventual) {
        double worst = 0;
        for (NodeIndex pair = 0; pair < count_ * count_; ++pair) {
          worst = std::max(worst, fetch(c, pair / count_, pair % count_));
        }
        ms += worst;
      }
      t_max_ += demand.rate * ms;
    }
    for (const Collection& collection : instance.collections) s_max_ += count_ * collection.size_mb;
  }

  /// With the best schedule.
  [[nodiscard]] double objective(const Placement& placement) const {
    double t = 0;
    double s = 0;
    for (const Demand& demand : instance_.demand) {
      double ms = endless;
      for (NodeIndex j = 0; j < count_; ++j) ms = std::min(ms, cost(placement, demand, j));
      t += demand.rate * ms;
    }
    for (std::size_t c = 0; c < placement.replicas.size(); ++c) {
      s += instance_.collections[c].size_mb * static_cast<double>(placement.replicas[c].size());
    }
    return (t_max_ > 0 ? t / t_max_ : 0) + (s_max_ > 0 ? instance_.alpha * s / s_max_ : 0);
  }

  /// Tries every set of replicas that fits, with every leader.
  [[nodiscard]] double optimum() const {
    Placement placement = Placement::in_cloud(instance_);
    return best_from(0, placement, std::vector<double>(count_));
  }

 private:
  [[nodiscard]] Path between(NodeIndex i, NodeIndex j) const {
    const auto is_under = [&](NodeIndex node, NodeIndex top) {
      while (node != top && node != root) node = instance_.tree[node].parent;
      return node == top;
    };
    Path path;
    for (NodeIndex link = 1; link < count_; ++link) {
      if (is_under(i, link) == is_under(j, link)) continue;
      path.latency_ms += instance_.tree[link].link.latency_ms;
      path.bandwidth_mb_s = std::min(path.bandwidth_mb_s, instance_.tree[link].link.bandwidth_mb_s);
    }
    return path;
  }

  [[nodiscard]] double run(const Demand& demand, NodeIndex j) const {
    return 2 * paths_[demand.node * count_ + j].latency_ms +
           instance_.functions[demand.function].time_ms / instance_.tree[j].speed;
  }

  [[nodiscard]] double fetch(CollectionIndex c, NodeIndex j, NodeIndex a) const {
    const Path& path = paths_[j * count_ + a];
    return a == j ? 0
                  : 2 * path.latency_ms +
                        1000 * instance_.collections[c].size_mb / path.bandwidth_mb_s;
  }

  [[nodiscard]] double cost(const Placement& placement, const Demand& demand, NodeIndex j) const {
    const Function& function = instance_.functions[demand.function];
    if (function.strong) {
      const auto& holders = placement.replicas[*function.strong];
      if (std::find(holders.begin(), holders.end(), j) == holders.end()) return endless;
      if (function.writes && placement.leaders[*function.strong] != j) return endless;
    }
    double ms = run(demand, j);
    for (const CollectionIndex c : function.eventual) {
      double cheapest = endless;
      for (const NodeIndex a : placement.replicas[c]) cheapest = std::min(cheapest, fetch(c, j, a));
      ms += cheapest;
    }
    return ms;
  }

  double best_from(std::size_t c, Placement& placement, const std::vector<double>& used_mb) const {
    if (c == instance_.collections.size()) return objective(placement);
    double best = endless;
    for (unsigned set = 1; set < 1U << count_; ++set) {
      std::vector<double> more_mb = used_mb;
      bool fits = true;
      placement.replicas[c].clear();
      for (NodeIndex j = 0; j < count_; ++j) {
        if ((set >> j & 1) == 0) continue;
        placement.replicas[c].push_back(j);
        more_mb[j] += instance_.collections[c].size_mb;
        fits = fits && more_mb[j] <= instance_.tree[j].storage_mb;
      }
      if (!fits) continue;
      for (const NodeIndex leader : placement.replicas[c]) {
        placement.leaders[c] = leader;
        best = std::min(best, best_from(c + 1, placement, more_mb));
        if (!instance_.collections[c].is_strong) break;
      }
    }
    return best;
  }

  const Instance& instance_;
  NodeIndex count_;
  std::vector<Path> paths_;
  double t_max_ = 0;
  double s_max_ = 0;
};

}  // namespace sakia::impl::placement
