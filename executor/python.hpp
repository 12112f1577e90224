#pragma once

#include <sakia/abi.h>
#include "executor/setup.hpp"

namespace sakia::impl {

/// Turns a new process into the app's Python interpreter, which comes back to `run_code` through
/// the module in `executor/python`. `own_functions` are as for `run_launcher`.
[[noreturn]] void become_python(const Setup& setup, const sakia_module* own_functions);

}  // namespace sakia::impl
