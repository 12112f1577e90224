#pragma once

#include "server/service.hpp"

#include <string>

namespace sakia::impl {

/// A hash of all that a version's processes depend on: the runtime, its files, which `hash` names,
/// its environment and its limits.
std::string service_id(const Plan& plan, const std::string& hash, const ServiceOptions& options);

}  // namespace sakia::impl
