#include "placement/simulator/central.hpp"

#include "placement/feasibility.hpp"
#include "placement/replicas.hpp"
#include "placement/simulator/write_charges.hpp"

#include <deque>
#include <map>
#include <stdexcept>

namespace sakia::impl::placement {
namespace {

/// The calls of the last so many seconds.
class Window {
 public:
  explicit Window(double length_s) : length_s_{length_s} {}

  void add(const Arrival& call) {
    calls_.push_back(call);
    ++counts_[{call.function, call.node}];
  }

  std::vector<Demand> demand_at(double now_s) {
    for (; !calls_.empty() && calls_.front().time_s < now_s - length_s_; calls_.pop_front()) {
      const auto found = counts_.find({calls_.front().function, calls_.front().node});
      if (--found->second == 0) counts_.erase(found);
    }
    std::vector<Demand> demand;
    for (const auto& [pair, count] : counts_) {
      demand.push_back({pair.first, pair.second, static_cast<double>(count) / length_s_});
    }
    return demand;
  }

 private:
  double length_s_;
  std::deque<Arrival> calls_;
  std::map<std::pair<FunctionIndex, NodeIndex>, std::size_t> counts_;
};

/// Copies each new replica from the cheapest old one, hop by hop, all at the same time. Gives the
/// seconds that the slowest takes.
double move_replicas(const Instance& instance, const Replicas& old, const Placement& next,
                     Outcome& outcome) {
  double slowest_ms = 0;
  for (CollectionIndex collection = 0; collection < next.replicas.size(); ++collection) {
    const double size_mb = instance.collections[collection].size_mb;
    for (const NodeIndex node : next.replicas[collection]) {
      double ms = 0;
      instance.tree.for_links(node, old.provider(collection, node).node, [&](const Path& link) {
        ms += link.fetch_ms(size_mb);
        outcome.moved_mb += size_mb;
      });
      slowest_ms = std::max(slowest_ms, ms);
    }
  }
  return slowest_ms / 1000;
}

}  // namespace

Outcome simulate_central(const Instance& instance, const Scenario& scenario, const Planner& planner,
                         bool charges_moves) {
  double traversal_s = 0;
  for (NodeIndex node = 0; node < instance.tree.size(); ++node) {
    traversal_s = std::max(traversal_s, instance.tree.depth_ms(node) / 1000);
  }
  Clients clients{instance, scenario};
  Window window{scenario.window_s};
  WriteCharges charges{instance, scenario.window_s};
  Instance observed = instance;
  Replicas active{instance, Placement::in_cloud(instance)};
  Outcome outcome;
  const auto serve_until = [&](double time_s) {
    while (clients.next_s() <= time_s && clients.next_s() < endless) {
      const Arrival call = clients.take();
      window.add(call);
      const Function& function = instance.functions[call.function];
      auto [site, ms] = active.best_site(function, call.node);
      if (scenario.charges_writes && function.needs_leader()) {
        ms = charges.charge(call, site, active.holders(function.strong.value_or(0)), ms);
      }
      outcome.add_call(call.time_s, ms);
    }
  };

  for (double now_s = clients.next_s(); clients.next_s() < endless;) {
    serve_until(now_s);
    observed.demand = window.demand_at(now_s);
    const std::size_t seen = outcome.calls.size();
    Solved solved = planner(observed);
    if (const auto violation = find_violation(observed, solved.plan)) {
      throw std::logic_error{"a plan is not feasible: " + *violation};
    }
    const double moving_s = move_replicas(instance, active, solved.plan, outcome);
    now_s += solved.solve_s + 2 * traversal_s + (charges_moves ? moving_s : 0);
    serve_until(now_s);
    if (now_s > scenario.duration_s) break;
    active = {instance, std::move(solved.plan)};
    ++outcome.rounds;
    outcome.solve_s += solved.solve_s;
    // The next round starts once there is a call that this one did not see.
    if (outcome.calls.size() == seen) now_s = clients.next_s();
  }
  outcome.last = active.placement();
  return outcome;
}

Outcome simulate_baseline(const Instance& instance, const Scenario& scenario, Baseline baseline) {
  Outcome outcome{.last = Placement::in_cloud(instance)};
  const Replicas replicas{instance, outcome.last};
  for (Clients clients{instance, scenario}; clients.next_s() < endless;) {
    const Arrival call = clients.take();
    const Function& function = instance.functions[call.function];
    const NodeIndex site = baseline(function, call.node);
    outcome.add_call(call.time_s, 2 * instance.tree.path(call.node, site).latency_ms +
                                      replicas.stay_ms(function, site));
  }
  return outcome;
}

}  // namespace sakia::impl::placement
