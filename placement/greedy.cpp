#include "placement/greedy.hpp"

#include "placement/moves.hpp"
#include "placement/random.hpp"

#include <queue>

namespace sakia::impl::placement {
namespace {

class Greedy {
 public:
  explicit Greedy(const Instance& instance)
      : instance_{instance}, draft_{instance}, moves_{instance, draft_} {}

  GreedyPlan run() && {
    const std::size_t demands = std::max<std::size_t>(instance_.demand.size(), 1);
    const std::size_t breadth = std::clamp<std::size_t>(4000 / demands, 1, 12);
    find(0, false);
    grow();
    // Improving gets about as long as growing took, and small instances get enough to search.
    const std::uint64_t grown = draft_.work();
    budget_ = grown + std::min<std::uint64_t>(30 * grown + 4'000'000, 60'000'000);
    for (int round = 0; has_budget(); ++round) {
      find(breadth, round > 0);
      if (!sweep() && round > 0) break;
    }
    shake();
    for (NodeIndex node = 0; node < instance_.tree.size(); ++node) {
      moves_.improve(node, {});
      draft_.commit();
    }
    return {scheduled(instance_, draft_.replicas().placement()), draft_.work()};
  }

 private:
  [[nodiscard]] bool has_budget() const { return draft_.work() < budget_; }

  void find(std::size_t breadth, bool singly) {
    draft_.tighten();
    steps_ = find_steps(instance_, draft_, breadth, singly);
  }

  [[nodiscard]] std::span<const Step> steps_to(NodeIndex node) const {
    const auto first = std::partition_point(steps_.begin(), steps_.end(),
                                            [&](const Step& step) { return step.node < node; });
    return {first, std::partition_point(first, steps_.end(),
                                        [&](const Step& step) { return step.node == node; })};
  }

  /// Takes the step that gains most for each megabyte, until none gains. Gains mostly shrink as
  /// others are taken, so only the one at the head of the queue is tried again.
  void grow() {
    // Past this it takes any gain. In a very deep tree every step changes the worth of all others.
    const std::uint64_t hurry = 100'000'000 + 10'000 * steps_.size();
    std::priority_queue<std::pair<double, std::size_t>> queue;
    for (std::size_t i = 0; i < steps_.size(); ++i) queue.emplace(endless, i);
    while (!queue.empty()) {
      const std::size_t index = queue.top().second;
      queue.pop();
      const Step& step = steps_[index];
      if (!moves_.has_room(step)) continue;
      const Draft::Mark start = draft_.mark();
      const double size_mb = std::max(moves_.missing_mb(step), 1e-30);
      moves_.bring(step);
      const bool gains = moves_.is_better_than(start);
      const double gain = (start.cost - draft_.cost()) / size_mb;
      if (gains && (queue.empty() || gain >= 0.9 * queue.top().first || draft_.work() > hurry)) {
        draft_.commit();
        continue;
      }
      draft_.undo(start);
      if (gains) queue.emplace(gain, index);
    }
  }

  bool sweep() {
    bool has_improved = false;
    for (NodeIndex node = instance_.tree.size(); node-- > 0 && has_budget();) {
      has_improved |= moves_.improve(node, steps_to(node));
      draft_.commit();
    }
    return has_improved;
  }

  /// A few nodes near `node`; in a small tree, all others.
  std::vector<NodeIndex> neighbours(NodeIndex node) {
    constexpr NodeIndex count = 8;
    const Tree& tree = instance_.tree;
    NodeIndex top = node;
    while (top != root && tree.end(top) - top < count) top = tree[top].parent;
    const NodeIndex size = tree.end(top) - top;
    const std::size_t offset = random_.below(size);
    std::vector<NodeIndex> nodes;
    for (NodeIndex i = 0; i < std::min(count, size); ++i)
      nodes.push_back(top + (offset + i) % size);
    if (size > count) nodes.push_back(tree[node].parent);
    std::erase(nodes, node);
    return nodes;
  }

  /// Any function's collections, or one of them, to any node near its demand.
  Step any_step() {
    Step step = random_.one_of(steps_);
    if (random_.below(3) == 0 && instance_.tree.size() > 1) {
      step.node = random_.one_of(neighbours(step.node));
    }
    return step;
  }

  /// Gets out of a plan that no single move improves: forces a step, lets the nodes around it
  /// adapt, and keeps the outcome if it is better.
  void shake() {
    const std::size_t patience = steps_.empty() ? 0 : 100 + 4 * steps_.size();
    for (std::size_t misses = 0; misses < patience && has_budget(); ++misses) {
      const Draft::Mark start = draft_.mark();
      const Step step = any_step();
      CollectionSet victims = draft_.held(step.node);
      for (std::size_t i = victims.size(); i > 1; --i)
        std::swap(victims[i - 1], victims[random_.below(i)]);
      moves_.force(step, victims);
      if (draft_.mark().changes == start.changes) continue;

      moves_.pin(step.node);
      moves_.improve(step.node, steps_to(step.node));
      for (const NodeIndex node : neighbours(step.node)) moves_.improve(node, steps_to(node));
      moves_.pin(std::nullopt);
      moves_.improve(step.node, steps_to(step.node));
      if (moves_.is_better_than(start)) {
        misses = 0;
      } else {
        draft_.undo(start);
      }
      draft_.commit();
    }
  }

  const Instance& instance_;
  Draft draft_;
  Moves moves_;
  std::vector<Step> steps_;
  std::uint64_t budget_ = 0;
  Random random_{1};
};

}  // namespace

GreedyPlan place_greedily(const Instance& instance) { return Greedy{instance}.run(); }

}  // namespace sakia::impl::placement
