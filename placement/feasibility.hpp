#pragma once

#include "placement/instance.hpp"

namespace sakia::impl::placement {

/// The first rule that `plan` breaks, if any. It shares no code with the policies.
std::optional<std::string> find_violation(const Instance& instance, const Plan& plan);

}  // namespace sakia::impl::placement
