#include "placement/steps.hpp"

#include <bit>
#include <map>
#include <set>

namespace sakia::impl::placement {
namespace {

/// The nodes of the least keys.
template <class Key>
std::vector<NodeIndex> best_of(std::vector<std::pair<Key, NodeIndex>>& keyed, std::size_t count) {
  const auto end = keyed.begin() + static_cast<std::ptrdiff_t>(std::min(count, keyed.size()));
  std::nth_element(keyed.begin(), end, keyed.end());
  std::vector<NodeIndex> nodes;
  for (auto one = keyed.begin(); one != end; ++one) nodes.push_back(one->second);
  return nodes;
}

class StepFinder {
 public:
  StepFinder(const Instance& instance, const Draft& draft, std::size_t breadth, bool singly)
      : instance_{instance},
        tree_{instance.tree},
        draft_{draft},
        breadth_{breadth},
        singly_{singly} {}

  std::vector<Step> find() && {
    for (FunctionIndex function = 0; function < instance_.functions.size(); ++function) {
      if (!instance_.functions[function].needs_leader()) add_sites(function);
    }
    for (CollectionIndex collection = 0; collection < instance_.collections.size(); ++collection) {
      add_leaders(collection);
    }
    std::vector<Step> steps;
    for (auto& [collections, nodes] : sites_) {
      for (const NodeIndex node : nodes) {
        if (tree_[node].fits(instance_.size_mb(collections))) steps.push_back({node, collections});
      }
    }
    steps.insert(steps.end(), leaders_.begin(), leaders_.end());
    std::sort(steps.begin(), steps.end());
    steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
    return steps;
  }

 private:
  void add(const CollectionSet& collections, const std::set<NodeIndex>& nodes) {
    if (collections.empty()) return;
    sites_[collections].insert(nodes.begin(), nodes.end());
    if (!singly_) return;
    for (const CollectionIndex one : collections) sites_[{one}].insert(nodes.begin(), nodes.end());
  }

  /// Of a very long way, ever fewer.
  void add_way_up(NodeIndex node, std::set<NodeIndex>& nodes) const {
    nodes.insert(root);
    for (std::size_t links = 0; node != root; ++links, node = tree_[node].parent) {
      if (links < 8 || std::has_single_bit(links)) nodes.insert(node);
    }
  }

  /// Those that could serve a call in under `ms`; first the ones that have room.
  void add_near(const Function& function, NodeIndex source, double ms, std::set<NodeIndex>& nodes) {
    const double size_mb = instance_.size_mb(function.uses());
    const double least_ms = function.time_ms / tree_.top_speed();
    std::size_t seen = 0;
    near_.clear();
    tree_.around(
        source,
        [&](double latency_ms) { return 2 * latency_ms + least_ms < ms && seen < 64 * breadth_; },
        [&](NodeIndex node, double latency_ms) {
          ++seen;
          const double run_ms = 2 * latency_ms + function.time_ms / tree_[node].speed;
          if (run_ms >= ms || tree_.contains(node, source)) return;
          near_.push_back({{!tree_[node].fits(draft_.used_mb(node) + size_mb), run_ms}, node});
        });
    for (const NodeIndex node : best_of(near_, breadth_)) nodes.insert(node);
  }

  /// With all that is used together with them, so that they can leave where they are.
  [[nodiscard]] CollectionSet with_partners(const CollectionSet& collections) const {
    constexpr std::size_t most_users = 8;
    std::set<CollectionIndex> all{collections.begin(), collections.end()};
    for (const CollectionIndex collection : collections) {
      if (draft_.users(collection).size() > most_users) return collections;
      for (const FunctionIndex user : draft_.users(collection)) {
        for (const CollectionIndex one : instance_.functions[user].uses()) all.insert(one);
      }
    }
    return {all.begin(), all.end()};
  }

  void add_sites(FunctionIndex index) {
    const Function& function = instance_.functions[index];
    const Draft::Calls& calls = draft_.calls(index);
    std::set<NodeIndex> nodes;
    for (const NodeIndex source : calls.sources) add_way_up(source, nodes);
    for (std::size_t call = 0; call < calls.sources.size() && breadth_ > 0; ++call) {
      add_near(function, calls.sources[call], calls.ms[call], nodes);
    }
    add(function.uses(), nodes);
    if (singly_) sites_[with_partners(function.uses())].insert(nodes.begin(), nodes.end());
  }

  /// Where `writers` would cost least, but for their fetches.
  [[nodiscard]] std::vector<NodeIndex> best_leaders(const std::vector<FunctionIndex>& writers,
                                                    double size_mb) const {
    std::vector<double> below(tree_.size());
    double work_ms = 0;
    for (const FunctionIndex writer : writers) {
      const Draft::Calls& calls = draft_.calls(writer);
      work_ms += calls.rate * instance_.functions[writer].time_ms;
      for (std::size_t i = 0; i < calls.sources.size(); ++i)
        below[calls.sources[i]] += calls.rates[i];
    }
    for (NodeIndex node = tree_.size() - 1; node != root; --node)
      below[tree_[node].parent] += below[node];
    std::vector<double> detour(tree_.size());
    std::vector<std::pair<double, NodeIndex>> loads;
    for (NodeIndex node = 0; node < tree_.size(); ++node) {
      const Node& one = tree_[node];
      detour[node] = detour[one.parent] + 2 * one.link.latency_ms * (below[root] - 2 * below[node]);
      if (one.fits(size_mb)) loads.emplace_back(detour[node] + work_ms / one.speed, node);
    }
    return best_of(loads, 4 + breadth_);
  }

  void add_leaders(CollectionIndex strong) {
    std::vector<FunctionIndex> writers;
    std::set<CollectionIndex> used;
    for (const FunctionIndex user : draft_.users(strong)) {
      const Function& function = instance_.functions[user];
      if (!function.needs_leader() || function.strong != strong) continue;
      writers.push_back(user);
      used.insert(function.eventual.begin(), function.eventual.end());
    }
    if (writers.empty()) return;
    const CollectionSet eventual{used.begin(), used.end()};
    used.insert(strong);
    const CollectionSet all{used.begin(), used.end()};

    std::vector<NodeIndex> leaders = best_leaders(writers, instance_.collections[strong].size_mb);
    leaders.push_back(root);
    for (const NodeIndex node : leaders) {
      if (tree_[node].fits(instance_.size_mb(all))) leaders_.push_back({node, all, strong});
      leaders_.push_back({node, {strong}, strong});
    }
    std::set<NodeIndex> providers;
    add_way_up(draft_.replicas().leader(strong), providers);
    if (singly_) providers.insert(leaders.begin(), leaders.end());
    add(eventual, providers);
  }

  const Instance& instance_;
  const Tree& tree_;
  const Draft& draft_;
  std::size_t breadth_;
  bool singly_;
  std::map<CollectionSet, std::set<NodeIndex>> sites_;
  std::vector<Step> leaders_;
  std::vector<std::pair<std::pair<bool, double>, NodeIndex>> near_;
};

}  // namespace

std::vector<Step> find_steps(const Instance& instance, const Draft& draft, std::size_t breadth,
                             bool singly) {
  return StepFinder{instance, draft, breadth, singly}.find();
}

}  // namespace sakia::impl::placement
