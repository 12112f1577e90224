#include "placement/replicas.hpp"

namespace sakia::impl::placement {

void Replicas::add(CollectionIndex collection, NodeIndex node) {
  auto& nodes = placement_.replicas[collection];
  nodes.insert(std::lower_bound(nodes.begin(), nodes.end(), node), node);
  std::vector<bool>& marks = marks_[collection];
  if (marks.empty()) {
    marks.resize(instance_->tree.size());
    for (const NodeIndex holder : nodes) marks[holder] = true;
  }
  marks[node] = true;
}

void Replicas::remove(CollectionIndex collection, NodeIndex node) {
  auto& nodes = placement_.replicas[collection];
  nodes.erase(std::lower_bound(nodes.begin(), nodes.end(), node));
  if (!marks_[collection].empty()) marks_[collection][node] = false;
}

Choice Replicas::provider(CollectionIndex collection, NodeIndex node, double bound) const {
  const Tree& tree = instance_->tree;
  const double size_mb = instance_->collections[collection].size_mb;
  const std::vector<NodeIndex>& nodes = holders(collection);
  Choice best{.ms = bound};
  double least_transfer_ms = 0;
  const auto goes_on = [&](NodeIndex top, const Path& up) {
    work_ += 8;
    if (up.fetch_ms(size_mb) >= best.ms) return false;
    least_transfer_ms = up.transfer_ms(size_mb);
    if (!holds(collection, top)) return true;
    best = {top, up.fetch_ms(size_mb)};  // The way to every other one leads past it.
    return false;
  };
  tree.outward(node, nodes, goes_on, [&](std::size_t index, double latency_ms) {
    ++work_;
    if (2 * latency_ms + least_transfer_ms >= best.ms) return;
    const double ms = tree.path(node, nodes[index]).fetch_ms(size_mb);
    if (ms < best.ms) best = {nodes[index], ms};
  });
  return best;
}

double Replicas::stay_ms(const Function& function, NodeIndex node, double bound) const {
  double ms = function.time_ms / instance_->tree[node].speed;
  for (const CollectionIndex collection : function.eventual) {
    if (ms >= bound) return endless;
    work_ += 4;
    if (holds(collection, node)) continue;
    const double spare_ms = bound - ms;
    const Path& best_link = instance_->tree.best_link(node);
    if (best_link.fetch_ms(instance_->collections[collection].size_mb) >= spare_ms) return endless;
    const double fetch_ms = provider(collection, node, spare_ms).ms;
    if (fetch_ms >= spare_ms) return endless;
    ms += fetch_ms;
  }
  return ms;
}

Choice Replicas::best_site(const Function& function, NodeIndex from, double bound) const {
  const Tree& tree = instance_->tree;
  Choice best{.ms = bound};
  double least_ms = function.time_ms / tree.top_speed();
  const auto is_near = [&](double latency_ms) {
    ++work_;
    return 2 * latency_ms + least_ms < best.ms;
  };
  const auto consider = [&](NodeIndex node, double latency_ms) {
    const double ms = 2 * latency_ms + stay_ms(function, node, best.ms - 2 * latency_ms);
    if (ms < best.ms) best = {node, ms};
  };
  // Gives the latency to the nearest.
  const auto consider_holders = [&](CollectionIndex collection) {
    double nearest_ms = endless;
    const std::vector<NodeIndex>& nodes = holders(collection);
    const auto goes_on = [&](NodeIndex top, const Path& up) {
      work_ += 8;
      if (is_near(up.latency_ms) && holds(collection, top)) {
        nearest_ms = std::min(nearest_ms, up.latency_ms);
        consider(top, up.latency_ms);
      }
      return is_near(up.latency_ms);
    };
    tree.outward(from, nodes, goes_on, [&](std::size_t index, double latency_ms) {
      nearest_ms = std::min(nearest_ms, latency_ms);
      if (is_near(latency_ms)) consider(nodes[index], latency_ms);
    });
    return nearest_ms;
  };

  if (function.needs_leader()) {
    const NodeIndex site = leader(*function.strong);
    consider(site, tree.path(from, site).latency_ms);
  } else if (function.strong) {
    consider_holders(*function.strong);
  } else {
    double farthest_ms = 0;
    for (const CollectionIndex collection : function.eventual) {
      farthest_ms = std::max(farthest_ms, consider_holders(collection));
      least_ms += least_fetch_ms(collection);  // Every node that is left must fetch it.
    }
    // Wherever the call runs, it and its fetch cover the way to a replica between them.
    const double counted_ms =
        static_cast<double>(function.eventual.size()) * tree.best_link().latency_ms;
    if (is_near(farthest_ms - counted_ms)) tree.around(from, is_near, consider);
  }
  return best.ms < bound ? best : Choice{};
}

Plan scheduled(const Instance& instance, Placement placement) {
  const Replicas replicas{instance, placement};
  Plan plan{std::move(placement), {}};
  for (const Demand& demand : instance.demand) {
    plan.runs_on.push_back(
        replicas.best_site(instance.functions[demand.function], demand.node).node);
  }
  return plan;
}

}  // namespace sakia::impl::placement
