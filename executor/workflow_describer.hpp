#pragma once

#include <span>

namespace sakia::impl {

/// The `main` for `describer_argument`. It loads `libraries`, and writes what their
/// `SAKIA_WORKFLOW` says to `file`. A failure is printed, and gives the exit status 1.
[[noreturn]] void run_describer(const char* file, std::span<char*> libraries);

}  // namespace sakia::impl
