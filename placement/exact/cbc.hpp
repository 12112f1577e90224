#pragma once

#include "placement/program.hpp"

#include <functional>

namespace sakia::impl::placement {

/// A solver tells what it learns at once, since it may be ended at any time.
struct Findings {
  std::function<void(std::span<const double> values)> on_solution;
  std::function<void(double least_cost)> on_bound;
};

/// Looks for the best solution that costs less than `cutoff`, for as long as that takes. Gives
/// whether it has shown that there is none better than the last.
bool solve_with_cbc(const Program& program, double cutoff, const Findings& findings);

}  // namespace sakia::impl::placement
