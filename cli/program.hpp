#pragma once

#include "cli/commands.hpp"

#include <functional>

namespace sakia::impl {

/// What `main` returns. It readies the standard streams and signals, and reports what `body`
/// throws.
int run_program(const std::function<ExitStatus()>& body);

}  // namespace sakia::impl
