// Gets the graph of an app whose manifest has a `workflow`. See docs/flows.md.
#pragma once

#include "core/spec.hpp"
#include "executor/build/compiler.hpp"

#include <filesystem>
#include <string_view>

namespace sakia::impl {

/// Makes the launcher write the description of the workflow in some libraries to a file. The file
/// and the libraries follow it.
inline constexpr std::string_view describer_argument = "--sakia-describe-workflow";
/// The same for a workflow in Python. The app's `python`, the place of that key in the manifest,
/// the start script, the file and the sources follow it.
inline constexpr std::string_view python_describer_argument = "--sakia-describe-python";

/// If the app lacks its workflow: compiles its sources, and adds the graph that they export. The
/// code runs only in a process that `run` starts, and what that says is checked as a manifest is.
/// Throws as `compile_sources` does.
void import_workflow(AppSpec& spec, const CommandRunner& run);

/// `read_manifest` and then `import_workflow`, for code that this user trusts.
AppSpec read_whole_app(const std::filesystem::path& app);

}  // namespace sakia::impl
