#pragma once

#include "core/spec.hpp"

namespace sakia::impl {

/// Checks each value of `spec` by itself: what is required, ranges and the form of names. What the
/// names refer to is for `make_plan`. Throws `UsageError`.
void check_values(const AppSpec& spec);

}  // namespace sakia::impl
