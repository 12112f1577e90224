#pragma once

#include <sakia/abi.h>
#include "executor/interpreter.hpp"
#include "executor/setup.hpp"

namespace sakia::impl {

/// Loads and initialises the app's code, then forks executors as `socket` asks and reports their
/// ends, each after killing what the executor had started.
[[noreturn]] void run_zygote(int socket, const Setup& setup, const sakia_module* own_functions,
                             Interpreter* interpreter = nullptr);

/// Makes the app's folder the working directory. Throws `Error`.
void enter_folder(const Setup& setup);

}  // namespace sakia::impl
