// The program that embeds the runtime, as a source of functions.
#pragma once

#include <sakia/abi.h>

#include <filesystem>
#include <vector>

namespace sakia::impl {

/// Throws `UsageError` if this process was started as a launcher and went on past `sakia::init`.
/// A runtime here would start the program again, without end.
void refuse_if_launcher();

/// `FunctionSpec::libraries` for a function of a loaded module: the shared library that holds it,
/// or none for the program itself. Throws `UsageError` if the program did not call `sakia::init`.
std::vector<std::filesystem::path> libraries_holding(const sakia_module* module);

}  // namespace sakia::impl
