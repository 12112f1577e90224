#include "placement/draft.hpp"

#include "placement/cost.hpp"

#include <map>

namespace sakia::impl::placement {

Draft::Draft(const Instance& instance)
    : instance_{instance},
      price_of_mb_{weights_of(instance).price_of_mb()},
      replicas_{instance, Placement::in_cloud(instance)},
      calls_(instance.functions.size()),
      users_(instance.collections.size()),
      held_(instance.tree.size()),
      used_mb_(instance.tree.size()) {
  std::map<std::pair<FunctionIndex, NodeIndex>, double> rates;
  for (const Demand& demand : instance.demand) {
    if (demand.rate > 0) rates[{demand.function, demand.node}] += demand.rate;
  }
  for (const auto& [pair, rate] : rates) {
    const auto [function, source] = pair;
    const Choice site = replicas_.best_site(instance.functions[function], source);
    Calls& calls = calls_[function];
    calls.sources.push_back(source);
    calls.rates.push_back(rate);
    calls.sites.push_back(site.node);
    calls.ms.push_back(site.ms);
    calls.rate += rate;
    if (!instance.functions[function].needs_leader()) cost_ += rate * site.ms;
  }
  for (FunctionIndex function = 0; function < calls_.size(); ++function) {
    if (calls_[function].sources.empty()) continue;
    for (const CollectionIndex used : instance.functions[function].uses()) {
      users_[used].push_back(function);
    }
    if (!instance.functions[function].needs_leader()) continue;
    price_travel(function);
    price_stay(function);
  }
  for (CollectionIndex collection = 0; collection < users_.size(); ++collection) {
    if (users_[collection].empty()) continue;
    held_[root].push_back(collection);
    used_mb_[root] += instance.collections[collection].size_mb;
  }
  cost_ += price(used_mb_[root]);
  commit();
  tighten();
}

/// A call that runs on `node`, or fetches from it, pays at least the way there and back. So only
/// calls that cost that much can have to do with it. Calls `visit(call, latency, what is spare)`.
template <class Visit>
void Draft::for_calls_within_reach(FunctionIndex function, NodeIndex node, Visit visit) {
  constexpr double rounding = 1 + 1e-9;
  const Tree& tree = instance_.tree;
  const Calls& calls = calls_[function];
  const double least_ms = instance_.functions[function].time_ms / tree.top_speed();
  const auto goes_on = [&](NodeIndex top, const Path& up) {
    work_ += 8;
    return 2 * up.latency_ms + least_ms <= (calls.reach_ms + 2 * tree.depth_ms(top)) * rounding;
  };
  tree.outward(node, calls.sources, goes_on, [&](std::size_t call, double latency_ms) {
    ++work_;
    const double spare_ms = calls.ms[call] * rounding - 2 * latency_ms - least_ms;
    if (spare_ms >= 0) visit(call, latency_ms, spare_ms);
  });
}

void Draft::add(CollectionIndex collection, NodeIndex node) {
  const double size_mb = instance_.collections[collection].size_mb;
  changes_.push_back({Change::Kind::added, collection, node});
  put(collection, node);
  set(used_mb_[node], used_mb_[node] + size_mb);
  cost_ += price(size_mb);
  const double least_transfer_ms = instance_.tree.best_link(node).transfer_ms(size_mb);

  for (const FunctionIndex user : users_[collection]) {
    const Function& function = instance_.functions[user];
    if (function.needs_leader()) {
      if (function.strong != collection) price_stay(user);
      continue;
    }
    const bool may_run = !function.strong || replicas_.holds(*function.strong, node);
    double stay_ms = may_run ? -1 : endless;
    for_calls_within_reach(user, node, [&](std::size_t call, double latency_ms, double spare_ms) {
      const Calls& calls = calls_[user];
      Choice site;
      if (function.strong != collection && spare_ms > least_transfer_ms) {
        site = replicas_.best_site(function, calls.sources[call], calls.ms[call]);
      } else {
        if (stay_ms < 0) stay_ms = replicas_.stay_ms(function, node);
        site = {node, 2 * latency_ms + stay_ms};
      }
      if (site.ms < calls.ms[call]) serve(user, call, site);
    });
  }
}

bool Draft::drop(CollectionIndex collection, NodeIndex node, double bound) {
  const double size_mb = instance_.collections[collection].size_mb;
  changes_.push_back({Change::Kind::dropped, collection, node});
  take(collection, node);
  set(used_mb_[node], held_[node].empty() ? 0 : used_mb_[node] - size_mb);
  cost_ -= price(size_mb);

  for (const FunctionIndex user : users_[collection]) {
    const Function& function = instance_.functions[user];
    if (cost_ > bound) return false;
    if (function.needs_leader()) {
      if (function.strong != collection) price_stay(user);
      continue;
    }
    for_calls_within_reach(user, node, [&](std::size_t call, double, double) {
      const Calls& calls = calls_[user];
      if (cost_ > bound || replicas_.holds(collection, calls.sites[call])) return;
      const double most_ms = (calls.ms[call] + (bound - cost_) / calls.rates[call]) * (1 + 1e-12);
      serve(user, call, replicas_.best_site(function, calls.sources[call], most_ms));
    });
  }
  return cost_ <= bound;
}

void Draft::lead(CollectionIndex collection, NodeIndex node) {
  const NodeIndex before = replicas_.leader(collection);
  changes_.push_back({Change::Kind::led, collection, before});
  replicas_.set_leader(collection, node);
  for (const FunctionIndex user : users_[collection]) {
    if (!instance_.functions[user].needs_leader()) continue;
    departures_.push_back({user, before});
    price_travel(user);
    price_stay(user);
  }
}

std::vector<Draft::Departure> Draft::departures_since(const Mark& mark) const {
  std::vector<Departure> found{departures_.begin() + static_cast<std::ptrdiff_t>(mark.departures),
                               departures_.end()};
  std::sort(found.begin(), found.end());
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

void Draft::undo(const Mark& mark) {
  for (; changes_.size() > mark.changes; changes_.pop_back()) {
    const auto [kind, collection, node] = changes_.back();
    if (kind == Change::Kind::added) take(collection, node);
    if (kind == Change::Kind::dropped) put(collection, node);
    if (kind == Change::Kind::led) replicas_.set_leader(collection, node);
  }
  for (; numbers_.size() > mark.numbers; numbers_.pop_back()) {
    *numbers_.back().first = numbers_.back().second;
  }
  for (; sites_.size() > mark.sites; sites_.pop_back()) *sites_.back().first = sites_.back().second;
  departures_.resize(mark.departures);
  cost_ = mark.cost;
}

void Draft::commit() {
  changes_.clear();
  numbers_.clear();
  sites_.clear();
  departures_.clear();
}

void Draft::tighten() {
  for (Calls& calls : calls_) {
    calls.reach_ms = -endless;
    for (std::size_t call = 0; call < calls.sources.size(); ++call) {
      const double depth_ms = instance_.tree.depth_ms(calls.sources[call]);
      calls.reach_ms = std::max(calls.reach_ms, calls.ms[call] - 2 * depth_ms);
    }
  }
}

void Draft::put(CollectionIndex collection, NodeIndex node) {
  work_ += 16;
  replicas_.add(collection, node);
  CollectionSet& held = held_[node];
  held.insert(std::lower_bound(held.begin(), held.end(), collection), collection);
}

void Draft::take(CollectionIndex collection, NodeIndex node) {
  work_ += 16;
  replicas_.remove(collection, node);
  CollectionSet& held = held_[node];
  held.erase(std::lower_bound(held.begin(), held.end(), collection));
}

void Draft::set(double& number, double value) {
  numbers_.emplace_back(&number, number);
  number = value;
}

void Draft::serve(FunctionIndex function, std::size_t call, Choice site) {
  work_ += 8;
  Calls& calls = calls_[function];
  cost_ += calls.rates[call] * (site.ms - calls.ms[call]);
  set(calls.ms[call], site.ms);
  const double reach_ms = site.ms - 2 * instance_.tree.depth_ms(calls.sources[call]);
  if (reach_ms > calls.reach_ms) set(calls.reach_ms, reach_ms);
  if (site.node == calls.sites[call]) return;
  departures_.push_back({function, calls.sites[call]});
  sites_.emplace_back(&calls.sites[call], calls.sites[call]);
  calls.sites[call] = site.node;
}

void Draft::price_stay(FunctionIndex function) {
  const Function& writer = instance_.functions[function];
  Calls& calls = calls_[function];
  const double ms = replicas_.stay_ms(writer, replicas_.leader(*writer.strong));
  cost_ += calls.rate * (ms - calls.stay_ms);
  set(calls.stay_ms, ms);
}

void Draft::price_travel(FunctionIndex function) {
  const NodeIndex leader = replicas_.leader(*instance_.functions[function].strong);
  Calls& calls = calls_[function];
  double load = 0;
  instance_.tree.outward(
      leader, calls.sources, [](NodeIndex, const Path&) { return true; },
      [&](std::size_t call, double latency_ms) { load += calls.rates[call] * 2 * latency_ms; });
  work_ += calls.sources.size();
  cost_ += load - calls.travel_load;
  set(calls.travel_load, load);
}

}  // namespace sakia::impl::placement
