#include "placement/moves.hpp"

namespace sakia::impl::placement {

double Moves::missing_mb(const Step& step) const {
  double size_mb = 0;
  for (const CollectionIndex collection : step.collections) {
    if (draft_.replicas().holds(collection, step.node)) continue;
    size_mb += instance_.collections[collection].size_mb;
  }
  return size_mb;
}

bool Moves::bring(const Step& step) {
  const Draft::Mark start = draft_.mark();
  for (const CollectionIndex collection : step.collections) {
    if (!draft_.replicas().holds(collection, step.node)) draft_.add(collection, step.node);
  }
  if (step.leads && draft_.replicas().leader(*step.leads) != step.node) {
    draft_.lead(*step.leads, step.node);
  }
  return draft_.mark().changes > start.changes;
}

/// If it gives false, the draft must be undone.
bool Moves::drop_within(CollectionIndex collection, NodeIndex node, double bound) {
  const Replicas& replicas = draft_.replicas();
  const std::vector<NodeIndex>& holders = replicas.holders(collection);
  if (holders.size() == 1) return false;
  if (instance_.collections[collection].is_strong && replicas.leader(collection) == node) {
    const auto distance = [&](NodeIndex other) {
      return other == node ? endless : instance_.tree.path(node, other).latency_ms;
    };
    const NodeIndex standby = *std::ranges::min_element(holders, {}, distance);
    draft_.lead(collection, standby);
  }
  return draft_.drop(collection, node, bound);
}

/// Drops those of `collections` that do not pay: one by one, or else all that are left at once.
void Moves::shed(NodeIndex node, const CollectionSet& collections) {
  if (node == pinned_) return;
  CollectionSet left;
  for (const CollectionIndex collection : collections) {
    const Replicas& replicas = draft_.replicas();
    if (!replicas.holds(collection, node) || replicas.holders(collection).size() == 1) continue;
    const Draft::Mark start = draft_.mark();
    if (drop_within(collection, node, start.cost + noise_)) continue;
    draft_.undo(start);
    left.push_back(collection);
  }
  if (left.size() < 2) return;
  const Draft::Mark start = draft_.mark();
  double to_save = draft_.price(instance_.size_mb(left));
  for (const CollectionIndex collection : left) {
    to_save -= draft_.price(instance_.collections[collection].size_mb);
    if (!drop_within(collection, node, start.cost + to_save)) return draft_.undo(start);
  }
}

void Moves::shed_idle(const Draft::Mark& since) {
  std::vector<std::pair<NodeIndex, CollectionSet>> left;
  for (const auto& [function, node] : draft_.departures_since(since)) {
    left.emplace_back(node, instance_.functions[function].uses());
  }
  std::sort(left.begin(), left.end());
  left.erase(std::unique(left.begin(), left.end()), left.end());
  // Where hundreds of functions share a few collections, trying each one's set gains little.
  left.resize(std::min<std::size_t>(left.size(), 32));
  for (const auto& [node, collections] : left) shed(node, collections);
}

/// For replicas that were only fetched from, which no departure tells of.
void Moves::shed_others(const Step& step) {
  for (const CollectionIndex collection : step.collections) {
    if (draft_.replicas().holders(collection).size() > 3) continue;
    for (const NodeIndex other : std::vector{draft_.replicas().holders(collection)}) {
      if (other != step.node) shed(other, {collection});
    }
  }
}

void Moves::take(const Step& step) {
  const Draft::Mark start = draft_.mark();
  const double price = draft_.price(missing_mb(step));
  if (!bring(step)) return;
  const bool has_helped = draft_.cost() < start.cost + price - noise_;
  if (!has_helped && !step.leads) return;
  shed_idle(start);
  shed_others(step);
}

void Moves::evict(CollectionIndex collection, NodeIndex node) {
  const Draft::Mark start = draft_.mark();
  if (draft_.replicas().holders(collection).size() == 1) {
    if (node == root) return;
    Step step{instance_.tree[node].parent, {collection}};
    while (!has_room(step)) step.node = instance_.tree[step.node].parent;
    bring(step);
  }
  drop_within(collection, node, endless);
  for (const auto& [function, left] : draft_.departures_since(start)) {
    if (left == node) return shed(node, instance_.functions[function].uses());
  }
}

/// Keeps the evictions that pay by themselves, and gives whether there were any.
bool Moves::weigh_victims(NodeIndex node) {
  bool has_improved = false;
  victims_.clear();
  for (const CollectionIndex collection : CollectionSet{draft_.held(node)}) {
    if (!draft_.replicas().holds(collection, node)) continue;
    const Draft::Mark start = draft_.mark();
    const double used_mb = draft_.used_mb(node);
    if (node == root) {
      shed(root, {collection});
    } else {
      evict(collection, node);
    }
    if (is_better_than(start)) {
      has_improved = true;
      continue;
    }
    victims_.push_back({collection, draft_.cost() - start.cost, used_mb - draft_.used_mb(node)});
    draft_.undo(start);
  }
  return has_improved;
}

bool Moves::make_room(const Step& step, double bound) {
  const NodeIndex node = step.node;
  while (is_overfull(node)) {
    const double excess_mb = draft_.used_mb(node) - instance_.tree[node].storage_mb;
    const Victim* best = nullptr;
    double least = endless;
    for (const Victim& victim : victims_) {
      const double loss_per_mb = victim.loss / std::min(victim.freed_mb, excess_mb);
      if (victim.freed_mb <= 0 || loss_per_mb >= least ||
          !draft_.replicas().holds(victim.collection, node) ||
          std::ranges::binary_search(step.collections, victim.collection)) {
        continue;
      }
      least = loss_per_mb;
      best = &victim;
    }
    if (best == nullptr || draft_.cost() + best->loss >= bound) return false;
    evict(best->collection, node);
  }
  return true;
}

bool Moves::improve(NodeIndex node, std::span<const Step> steps) {
  const bool may_evict = node != pinned_;
  bool has_improved = may_evict && weigh_victims(node);
  for (const Step& step : steps) {
    if (!may_evict && !has_room(step)) continue;
    const Draft::Mark start = draft_.mark();
    take(step);
    if (!is_better_than(start) || !make_room(step, start.cost) || !is_better_than(start)) {
      draft_.undo(start);
      continue;
    }
    has_improved = true;
    if (may_evict && node != root) weigh_victims(node);
  }
  return has_improved;
}

void Moves::force(const Step& step, const CollectionSet& victims) {
  for (const CollectionIndex victim : victims) {
    if (has_room(step)) break;
    if (draft_.replicas().holds(victim, step.node)) evict(victim, step.node);
  }
  if (!has_room(step)) return;
  pin(step.node);
  take(step);
  pin(std::nullopt);
}

}  // namespace sakia::impl::placement
