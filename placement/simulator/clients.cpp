#include "placement/simulator/clients.hpp"

#include <sakia/error.hpp>
#include "placement/limits.hpp"

namespace sakia::impl::placement {

Clients::Clients(const Instance& instance, const Scenario& scenario)
    : instance_{instance}, duration_s_{scenario.duration_s}, random_{scenario.seed} {
  double calls = 0;
  for (const Demand& demand : instance.demand) calls += demand.rate * duration_s_;
  if (calls > limits::simulated_calls) {
    throw UsageError{"the clients would make more than " + std::to_string(limits::simulated_calls) +
                     " calls, the limit; simulate a shorter time, or lower the rates"};
  }

  const Tree& tree = instance.tree;
  std::vector<std::size_t> tier_of(tree.size());
  std::vector<std::vector<NodeIndex>> tiers(tree.size());
  for (NodeIndex node = 0; node < tree.size(); ++node) {
    tier_of[node] = node == root ? 0 : tier_of[tree[node].parent] + 1;
    tiers[tier_of[node]].push_back(node);
  }
  Random routes{~scenario.seed};
  for (const Demand& demand : instance.demand) {
    const std::vector<NodeIndex>& tier = tiers[tier_of[demand.node]];
    const std::size_t stops = scenario.is_mobile ? std::min(2 + routes.below(3), tier.size()) : 1;
    std::vector<NodeIndex>& round = rounds_.emplace_back(1, demand.node);
    while (round.size() < stops) {
      const NodeIndex stop = routes.one_of(tier);
      if (std::ranges::count(round, stop) == 0) round.push_back(stop);
    }
    if (demand.rate > 0) plan_next(rounds_.size() - 1, 0);
  }
}

Arrival Clients::take() {
  const auto [time_s, client] = due_.top();
  due_.pop();
  plan_next(client, time_s);
  const std::vector<NodeIndex>& round = rounds_[client];
  return {time_s, instance_.demand[client].function,
          round[static_cast<std::size_t>(time_s / move_every_s) % round.size()]};
}

void Clients::plan_next(std::size_t client, double now_s) {
  const double time_s = now_s + random_.exponential(instance_.demand[client].rate);
  if (time_s < duration_s_) due_.emplace(time_s, client);
}

}  // namespace sakia::impl::placement
