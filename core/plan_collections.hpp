// Which functions of a plan use which collections.
#pragma once

#include "core/plan.hpp"

#include <vector>

namespace sakia::impl {

/// Fills in what each function uses. Throws `UsageError` for an unknown collection, and for a
/// function with two strong ones.
void link_collections(Plan& plan);

/// `entry`, and the functions that a request can come to from there.
[[nodiscard]] std::vector<FunctionIndex> functions_reached(const Plan& plan, FunctionIndex entry);

}  // namespace sakia::impl
