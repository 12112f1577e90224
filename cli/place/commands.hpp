// `sakia place` and `sakia simulate`. See docs/placement.md.
#pragma once

#include "cli/given.hpp"
#include "placement/exact/exact.hpp"

#include <array>

namespace sakia::impl::placement {

enum class Policy { exact, greedy, local, cloud_only, cloud_data };

inline constexpr std::array policy_names{"exact", "greedy", "local", "cloud-only", "cloud-data"};

inline const char* name_of(Policy policy) { return policy_names[static_cast<std::size_t>(policy)]; }

// These throw `UsageError`.
Policy parse_policy(std::string_view name);
Instance read_instance(const Given& given);
ExactLimits read_limits(const Given& given, Duration time);
std::uint64_t read_seed(const Given& given);

/// `exact`, from the plan of `greedy`, whose time counts toward the limit.
ExactPlan solve(const Instance& instance, ExactLimits limits);

void place(const Given& given);
void simulate(const Given& given);

}  // namespace sakia::impl::placement
