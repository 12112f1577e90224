#pragma once

#include <sakia/extensions.hpp>

#include <filesystem>

namespace sakia::impl {

/// The types in a `.so`, or in a `.cpp`, which is compiled and cached. The code stays loaded until
/// the process ends. Throws `UsageError`.
Extensions read_plugin(const std::filesystem::path& path);

}  // namespace sakia::impl
