// Reads sakia.toml. See docs/manifest.md.
#pragma once

#include "core/spec.hpp"

#include <filesystem>

namespace sakia::impl {

/// `app` is an app's folder or its manifest. Checks keys and their types; `make_plan` checks the
/// rest. Throws `UsageError` with file, line and the nearest valid name.
AppSpec read_manifest(const std::filesystem::path& app);

}  // namespace sakia::impl
