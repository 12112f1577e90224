#pragma once

#include "core/plan.hpp"

namespace sakia::impl {

/// Fills in each function's `reaches`, `reaches_across` and `rank`, from the rest of `plan`.
void trace_paths(Plan& plan);

}  // namespace sakia::impl
