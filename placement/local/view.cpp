#include "placement/local/view.hpp"

#include "placement/replicas.hpp"

namespace sakia::impl::placement {
namespace {

const std::map<NodeIndex, double>& children_with(const View& view, CollectionIndex collection) {
  static const std::map<NodeIndex, double> none;
  const auto found = view.below.find(collection);
  return found == view.below.end() ? none : found->second;
}

/// The neighbour on the way to the cheapest replica that is known. The root has everything.
Choice nearest_provider(const View& view, CollectionIndex collection, NodeIndex except) {
  if (view.held.contains(collection)) return {view.near.index, 0};
  const double size_mb = view.catalog->collections[collection].size_mb;
  const bool is_on_parent = std::ranges::binary_search(view.offer.held, collection);
  Choice best{view.parent(),
              (is_on_parent ? view.near.self.link : view.to_root()).fetch_ms(size_mb)};
  if (except == view.parent()) best.ms = endless;
  for (const auto& [child, latency_ms] : children_with(view, collection)) {
    const double ms = view.child(child).link.then({latency_ms}).fetch_ms(size_mb);
    if (child != except && ms < best.ms) best = {child, ms};
  }
  return best;
}

/// `endless` if it may not run here.
double ms_here(const View& view, const Function& function) {
  const auto holds = [&](CollectionIndex one) { return view.held.contains(one); };
  const bool has_data =
      function.strong ? holds(*function.strong)
                      : function.eventual.empty() || std::ranges::any_of(function.eventual, holds);
  if (!has_data) return endless;
  double ms = function.time_ms / view.near.self.speed;
  for (const CollectionIndex collection : function.eventual) {
    ms += nearest_provider(view, collection, view.near.index).ms;
  }
  return ms;
}

/// The child whose subtree has most of its collections, and the strong one in any case.
Choice best_descent(const View& view, const Function& function, NodeIndex except) {
  const CollectionSet used = function.uses();
  Choice best;
  std::size_t most = 0;
  const auto consider = [&](const Child& child) {
    std::size_t count = 0;
    double farthest_ms = 0;
    double ms = function.time_ms / child.speed;
    for (const CollectionIndex collection : used) {
      const auto& children = children_with(view, collection);
      if (const auto found = children.find(child.index); found != children.end()) {
        ++count;
        farthest_ms = std::max(farthest_ms, found->second);
      } else {
        ms +=
            child.link.then(view.to_root()).fetch_ms(view.catalog->collections[collection].size_mb);
      }
    }
    ms += 2 * (child.link.latency_ms + farthest_ms);
    if (count < most || (count == most && ms >= best.ms)) return;
    most = count;
    best = {child.index, ms};
  };
  for (const CollectionIndex collection :
       function.strong ? CollectionSet{*function.strong} : used) {
    for (const auto& [child, latency_ms] : children_with(view, collection)) {
      if (child != except) consider(view.child(child));
    }
  }
  return best;
}

}  // namespace

double View::nearest_ms(CollectionIndex collection) const {
  double ms = held.contains(collection) ? 0 : endless;
  for (const auto& [index, latency_ms] : children_with(*this, collection)) {
    ms = std::min(ms, child(index).link.latency_ms + latency_ms);
  }
  return ms;
}

double View::climb_ms(FunctionIndex function) const {
  if (is_root()) return endless;
  const auto found = offer.call_ms.find(function);
  if (found != offer.call_ms.end()) return 2 * near.self.link.latency_ms + found->second;
  return 2 * to_root().latency_ms + catalog->functions[function].time_ms / offer.root_speed;
}

NodeIndex View::toward(CollectionIndex collection, NodeIndex except) const {
  return nearest_provider(*this, collection, except).node;
}

NodeIndex View::route(FunctionIndex index, NodeIndex from, bool weighs) const {
  const Function& function = catalog->functions[index];
  if (function.needs_leader()) {
    if (led.contains(*function.strong)) return near.index;
    const auto found = leader_below.find(*function.strong);
    return found == leader_below.end() ? parent() : found->second;
  }
  Choice best{near.index, ms_here(*this, function)};
  if (!weighs && best.ms < endless) return best.node;
  // The root has everything, so a call that has climbed so far gains nothing by descending.
  if (is_root()) return root;
  const Choice down = best_descent(*this, function, from);
  if (down.ms < best.ms) best = down;
  // A call that has come down turns back only if the data has gone.
  const bool may_climb = best.ms == endless || (weighs && from != parent());
  return may_climb && climb_ms(index) < best.ms ? parent() : best.node;
}

}  // namespace sakia::impl::placement
