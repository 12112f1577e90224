// `sakia place` and `sakia simulate`. See docs/placement.md.
#pragma once

#include "cli/given.hpp"
#include "placement/exact/exact.hpp"
#include "placement/policy.hpp"

#include <array>

namespace sakia::impl::placement {

// These throw `UsageError`.
Instance read_instance(const Arguments& given);
ExactLimits read_limits(const Arguments& given, Duration time);
std::uint64_t read_seed(const Arguments& given);

/// `exact`, from the plan of `greedy`, whose time counts toward the limit.
ExactPlan solve(const Instance& instance, ExactLimits limits);

void place(const Arguments& given);
void simulate(const Arguments& given);

}  // namespace sakia::impl::placement
