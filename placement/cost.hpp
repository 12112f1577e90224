// The one cost model that judges every policy.
#pragma once

#include "placement/instance.hpp"

namespace sakia::impl::placement {

/// What the objective charges for a unit of `T` and a unit of `S`.
struct Weights {
  double latency = 0;  ///< 1 / Tmax
  double storage = 0;  ///< alpha / Smax

  [[nodiscard]] double objective(double load, double storage_mb) const {
    return latency * load + storage * storage_mb;
  }
  /// The latency, in ms a second, that a megabyte of storage must save.
  [[nodiscard]] double price_of_mb() const { return latency > 0 ? storage / latency : 0; }
};

Weights weights_of(const Instance& instance);

struct Score {
  double objective = 0;
  double mean_ms = 0;           ///< `T` by the sum of the rates.
  double storage_mb = 0;        ///< `S`
  std::vector<double> ms;       ///< Of a call, by demand.
  std::vector<double> used_mb;  ///< By node.
};

/// The plan must be feasible.
Score score(const Instance& instance, const Plan& plan);

}  // namespace sakia::impl::placement
