// Reads sakia.toml. See docs/manifest.md.
#pragma once

#include "core/spec.hpp"

#include <filesystem>

namespace sakia::impl {

/// `app` is an app's folder or its manifest. Checks keys and their types; `make_plan` checks the
/// rest. Throws `UsageError` with file, line and the nearest valid name.
AppSpec read_manifest(const std::filesystem::path& app);

/// Adds the graph that the app's code has described in that file. Where both have a value, the
/// manifest's counts. Throws `UsageError`.
void add_workflow(AppSpec& app, const std::filesystem::path& description);

}  // namespace sakia::impl
