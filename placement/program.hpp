// An instance as a binary linear program, for any solver.
#pragma once

#include "placement/instance.hpp"

namespace sakia::impl::placement {

/// Minimise `constant + Σ cost·value` over values from 0 to 1. It is the objective times Tmax.
struct Program {
  /// "There is a replica", or "it leads". These must be whole. The other columns say where calls
  /// run and fetch, and are then whole at an optimum by themselves.
  struct Decision {
    int column;
    CollectionIndex collection;
    NodeIndex node;
    bool leads;
  };

  double constant = 0;
  std::vector<double> costs;  ///< By column.
  std::vector<Decision> decisions;

  // Row i is `lower[i] <= Σ factor·column <= upper[i]`, over terms starts[i] to starts[i + 1].
  std::vector<int> starts{0};
  std::vector<int> columns;
  std::vector<double> factors;
  std::vector<double> lower;
  std::vector<double> upper;

  [[nodiscard]] Placement placement(const Instance& instance, std::span<const double> values) const;
};

/// It leaves out the choices that cannot be part of an optimum.
Program formulate(const Instance& instance);

/// No plan has a lower objective: each call runs where it would with all data, and each
/// collection is stored once.
double simple_bound(const Instance& instance);

}  // namespace sakia::impl::placement
