#pragma once

#include <sakia/abi.h>
#include "executor/setup.hpp"

namespace sakia::impl {

/// Loads and initialises the app's code, then forks executors as `socket` asks and reports their
/// ends, each after killing what the executor had started.
[[noreturn]] void run_zygote(int socket, const Setup& setup, const sakia_module* own_functions);

}  // namespace sakia::impl
