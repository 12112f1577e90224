#pragma once

#include <sakia/abi.h>

namespace sakia::impl {

/// The only argument of a program that a node starts as its launcher.
inline constexpr const char* launcher_argument = "--sakia-launcher";

/// The launcher's `main`. `own_functions` are those of an embedding program, or null.
[[noreturn]] void run_launcher(const sakia_module* own_functions);

}  // namespace sakia::impl
