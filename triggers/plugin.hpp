#pragma once

#include <sakia/extensions.hpp>

#include <filesystem>
#include <functional>

namespace sakia::impl {

/// Gives the shared library for a plug-in's source.
using PluginCompiler = std::function<std::filesystem::path(const std::filesystem::path&)>;

/// The types in a `.so`, or in a `.cpp`, which goes to `compile`. The code stays loaded until
/// the process ends. Throws `UsageError`.
Extensions read_plugin(const std::filesystem::path& path, const PluginCompiler& compile);

}  // namespace sakia::impl
