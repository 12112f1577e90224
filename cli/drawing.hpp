// An app as a diagram. Its names appear only as escaped labels.
#pragma once

#include "core/plan.hpp"

#include <string>

namespace sakia::impl {

std::string to_mermaid(const Plan& plan);
std::string to_dot(const Plan& plan);

}  // namespace sakia::impl
