#pragma once

#include <sakia/time.hpp>
#include "placement/instance.hpp"

#include <filesystem>

namespace sakia::impl {

/// Has `sakia place --policy exact` solve it, since the solver needs a process with one thread. It
/// blocks for about `time`, writes a file into `folder`, and throws `Error`.
placement::Placement solve_exactly(const placement::Instance& instance, Duration time,
                                   const std::filesystem::path& folder);

}  // namespace sakia::impl
