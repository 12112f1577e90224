#pragma once

#include <sakia/abi.h>
#include "executor/setup.hpp"

#include <optional>
#include <string>

namespace sakia::impl {

/// The only argument of a program that a node starts as its launcher.
inline constexpr const char* launcher_argument = "--sakia-launcher";
/// The only argument of the same program, when a zygote starts it as one of `ExecChildren`.
inline constexpr const char* executor_argument = "--sakia-executor";

/// The descriptors that a launcher starts with: its socket to the node, and a file of its `Setup`.
inline constexpr int launcher_socket_fd = 3;
inline constexpr int launcher_setup_fd = 4;

/// From `launcher_setup_fd`. Throws `Error`.
Setup read_setup();

/// The launcher's `main`. It forks the zygote and runs no function itself, so that it can always
/// kill all that descends from it once the node or the zygote has gone.
/// `own_functions` are those of an embedding program, or null. `obstacle` is what a `ForkCheck`
/// has found after the constructors of that program's globals.
[[noreturn]] void run_launcher(const sakia_module* own_functions,
                               const std::optional<std::string>& obstacle = {});

/// The `main` for `executor_argument`.
[[noreturn]] void run_unforked_executor(const sakia_module* own_functions);

}  // namespace sakia::impl
