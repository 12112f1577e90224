// Simulates the policies that see all demand.
#pragma once

#include "placement/baselines.hpp"
#include "placement/simulator/clients.hpp"
#include "placement/simulator/outcome.hpp"

#include <functional>

namespace sakia::impl::placement {

struct Solved {
  Plan plan;
  double solve_s;
};

using Planner = std::function<Solved(const Instance& observed)>;

/// It plans on the calls of the last window, again and again. A plan takes effect after its solve
/// time, a gather and a scatter; with `charges_moves`, only once its new replicas have arrived.
/// Each call runs on the best node for the replicas in effect.
Outcome simulate_central(const Instance& instance, const Scenario& scenario, const Planner& planner,
                         bool charges_moves);

Outcome simulate_baseline(const Instance& instance, const Scenario& scenario, Baseline baseline);

}  // namespace sakia::impl::placement
