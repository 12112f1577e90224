// Simulates the policy `local`.
#pragma once

#include "placement/local/local_node.hpp"
#include "placement/simulator/clients.hpp"
#include "placement/simulator/outcome.hpp"

#include <functional>

namespace sakia::impl::placement {

/// Is shown all nodes after each event.
using Watcher = std::function<void(std::span<const LocalNode>)>;

/// Calls, messages and data go link by link. It runs until the last of them has arrived.
Outcome simulate_local(const Instance& instance, const Scenario& scenario,
                       bool weighs_routes = true, const Watcher& watcher = {});

/// Where `local` has put the data after many epochs of steady demand, with the best schedule.
Plan place_locally(const Instance& instance, std::uint64_t seed);

}  // namespace sakia::impl::placement
