#pragma once

#include <sakia/abi.h>
#include "executor/interpreter.hpp"
#include "executor/setup.hpp"

namespace sakia::impl {

/// Loads and initialises the app's code. If the setup forks executors, the process is then their
/// zygote: it starts them as its socket asks and reports their ends, each after killing what the
/// executor had started. Otherwise it is one of `ExecChildren`, and becomes an executor itself.
[[noreturn]] void run_code(const Setup& setup, const sakia_module* own_functions,
                           Interpreter* interpreter = nullptr);

/// The zygote of an app whose executors are not forked. It loads no code.
[[noreturn]] void run_empty_zygote(const Setup& setup);

}  // namespace sakia::impl
