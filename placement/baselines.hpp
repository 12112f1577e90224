// The two policies that keep all data in the cloud.
#pragma once

#include "placement/instance.hpp"

namespace sakia::impl::placement {

/// Where a call from `source` runs.
using Baseline = NodeIndex (*)(const Function& function, NodeIndex source);

inline NodeIndex cloud_only(const Function& /*function*/, NodeIndex /*source*/) { return root; }

inline NodeIndex cloud_data(const Function& function, NodeIndex source) {
  return function.strong ? root : source;
}

inline Plan plan_of(const Instance& instance, Baseline baseline) {
  Plan plan{Placement::in_cloud(instance), {}};
  for (const Demand& demand : instance.demand) {
    plan.runs_on.push_back(baseline(instance.functions[demand.function], demand.node));
  }
  return plan;
}

}  // namespace sakia::impl::placement
