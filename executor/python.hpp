#pragma once

#include <sakia/abi.h>
#include "executor/setup.hpp"

#include <span>

namespace sakia::impl {

/// Turns a new process into the app's Python interpreter, which comes back to `run_code` through
/// the module in `executor/python`. `own_functions` are as for `run_launcher`.
[[noreturn]] void become_python(const Setup& setup, const sakia_module* own_functions);

/// Turns this process, which is in the app's folder, into the interpreter `python`. Its `script`
/// writes the workflow's description to the first of `files`; the others are the sources.
[[noreturn]] void run_python_describer(const char* python, const char* origin, const char* script,
                                       std::span<char*> files);

}  // namespace sakia::impl
