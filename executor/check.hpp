#pragma once

#include "core/plan.hpp"

namespace sakia::impl {

/// Loads the app's libraries in another process, without running `SAKIA_INIT`. Throws `UsageError`
/// if one cannot be loaded or lacks a function.
void check_code(const Plan& plan);

}  // namespace sakia::impl
