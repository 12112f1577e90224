#include "placement/local/packing.hpp"

#include <queue>

namespace sakia::impl::placement {
namespace {

CollectionSet lacking(const Shelf& shelf, const CollectionSet& wanted) {
  CollectionSet missing = wanted;
  std::erase_if(missing, [&](CollectionIndex one) { return shelf.contains(one); });
  return missing;
}

}  // namespace

Packing::Packing(const Catalog& catalog, const Node& node, double price_of_mb, const Wishes& wishes)
    : catalog_{catalog}, node_{node}, price_of_mb_{price_of_mb}, wishes_{wishes} {
  for (const Wish& wish : wishes) {
    for (const CollectionIndex collection : wish.first) wished_by_[collection].push_back(&wish);
  }
}

Shelf Packing::choose(const Shelf& fixed, const Shelf& current) const {
  Shelf best = filled(thinned(current, fixed), true);
  double to_beat = worth(best);
  to_beat += 0.02 * std::abs(to_beat);
  for (const bool by_density : {true, false}) {
    Shelf other = filled(fixed, by_density);
    if (worth(other) <= to_beat) continue;
    to_beat = worth(other);
    best = std::move(other);
  }
  return best;
}

double Packing::size_mb(const Shelf& shelf) const {
  return catalog_.size_mb({shelf.begin(), shelf.end()});
}

double Packing::worth(const Shelf& shelf) const {
  return completed({}, {shelf.begin(), shelf.end()}) - price_of_mb_ * size_mb(shelf);
}

double Packing::completed(const Shelf& shelf, const CollectionSet& added) const {
  const auto is_added = [&](CollectionIndex one) {
    return std::binary_search(added.begin(), added.end(), one);
  };
  const auto is_there = [&](CollectionIndex one) { return is_added(one) || shelf.contains(one); };
  double sum = 0;
  for (const CollectionIndex collection : added) {
    const auto found = wished_by_.find(collection);
    if (found == wished_by_.end()) continue;
    for (const Wish* wish : found->second) {
      const CollectionSet& wanted = wish->first;
      const bool counts_here = *std::find_if(wanted.begin(), wanted.end(), is_added) == collection;
      if (counts_here && std::all_of(wanted.begin(), wanted.end(), is_there)) sum += wish->second;
    }
  }
  return sum;
}

Shelf Packing::filled(Shelf shelf, bool by_density) const {
  double used_mb = size_mb(shelf);
  const auto merit = [&](const CollectionSet& missing) {
    const double more_mb = catalog_.size_mb(missing);
    if (missing.empty() || !node_.fits(used_mb + more_mb)) return 0.0;
    const double gain = completed(shelf, missing) - price_of_mb_ * more_mb;
    return by_density ? gain / std::max(more_mb, 1e-30) : gain;
  };
  // A wish's merit changes when it, or one that it shares a collection with, comes nearer.
  std::priority_queue<std::pair<double, CollectionSet>> queue;
  const auto offer = [&](const CollectionSet& wanted) {
    const double now = merit(lacking(shelf, wanted));
    if (now > 0) queue.emplace(now, wanted);
  };
  for (const Wish& wish : wishes_) offer(wish.first);
  while (!queue.empty()) {
    const auto [was, wanted] = queue.top();
    queue.pop();
    const CollectionSet missing = lacking(shelf, wanted);
    if (merit(missing) < was) {
      offer(wanted);
      continue;
    }
    shelf.insert(missing.begin(), missing.end());
    used_mb += catalog_.size_mb(missing);
    for (const CollectionIndex collection : missing) {
      for (const Wish* wish : wished_by_.at(collection)) offer(wish->first);
    }
  }
  return shelf;
}

/// Without what does not pay for its storage.
Shelf Packing::thinned(Shelf shelf, const Shelf& fixed) const {
  const auto drop_if_idle = [&](const CollectionSet& group) {
    if (!lacking(shelf, group).empty()) return;
    const CollectionSet loose = lacking(fixed, group);
    for (const CollectionIndex one : loose) shelf.erase(one);
    if (completed(shelf, loose) <= price_of_mb_ * catalog_.size_mb(loose)) return;
    shelf.insert(loose.begin(), loose.end());
  };
  for (const Wish& wish : wishes_) drop_if_idle(wish.first);
  for (const CollectionIndex collection : Shelf{shelf}) drop_if_idle({collection});
  return shelf;
}

}  // namespace sakia::impl::placement
