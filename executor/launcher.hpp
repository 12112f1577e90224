#pragma once

#include <sakia/abi.h>
#include "executor/process_start.hpp"

#include <optional>
#include <string>

namespace sakia::impl {

/// The launcher's `main`. It forks the zygote and runs no function itself, so that it can always
/// kill all that descends from it once the node or the zygote has gone.
/// `own_functions` are those of an embedding program, or null. `obstacle` is what a `ForkCheck`
/// has found after the constructors of that program's globals.
[[noreturn]] void run_launcher(const sakia_module* own_functions,
                               const std::optional<std::string>& obstacle = {});

/// The `main` for `executor_argument`.
[[noreturn]] void run_unforked_executor(const sakia_module* own_functions);

}  // namespace sakia::impl
