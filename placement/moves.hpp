#pragma once

#include "placement/steps.hpp"

namespace sakia::impl::placement {

/// Changes to a draft that leave it feasible, each made of several of the draft's own.
class Moves {
 public:
  Moves(const Instance& instance, Draft& draft)
      : instance_{instance}, draft_{draft}, noise_{1e-11 * draft.cost()} {}

  [[nodiscard]] bool is_better_than(const Draft::Mark& mark) const {
    return draft_.cost() < mark.cost - noise_;
  }
  /// What the step's node lacks of it.
  [[nodiscard]] double missing_mb(const Step& step) const;
  [[nodiscard]] bool has_room(const Step& step) const {
    return instance_.tree[step.node].fits(draft_.used_mb(step.node) + missing_mb(step));
  }

  /// Takes a step, even if it overfills the node, and gives whether that changed anything.
  bool bring(const Step& step);
  /// The same, and drops the replicas that this leaves idle.
  void take(const Step& step);
  /// Drops what does not pay on one node. Then takes each of `steps`, which are to that node, if
  /// it pays, with whatever must go to make room. Gives whether the draft is better.
  bool improve(NodeIndex node, std::span<const Step> steps);
  /// Takes a step whatever it costs, after evicting `victims` in order until it has room.
  void force(const Step& step, const CollectionSet& victims);
  /// Whatever it costs. A leader passes to another replica, and a last replica toward the root.
  void evict(CollectionIndex collection, NodeIndex node);

  /// Until the next call, nothing is dropped from that node.
  void pin(std::optional<NodeIndex> node) { pinned_ = node; }

 private:
  /// What it took to evict a replica, when that was last tried.
  struct Victim {
    CollectionIndex collection;
    double loss;
    double freed_mb;
  };

  [[nodiscard]] bool is_overfull(NodeIndex node) const {
    return !instance_.tree[node].fits(draft_.used_mb(node));
  }
  bool drop_within(CollectionIndex collection, NodeIndex node, double bound);
  void shed(NodeIndex node, const CollectionSet& collections);
  void shed_idle(const Draft::Mark& since);
  void shed_others(const Step& step);
  bool weigh_victims(NodeIndex node);
  bool make_room(const Step& step, double bound);

  const Instance& instance_;
  Draft& draft_;
  double noise_;
  std::optional<NodeIndex> pinned_;
  std::vector<Victim> victims_;
};

}  // namespace sakia::impl::placement
