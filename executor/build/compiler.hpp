// Turns an app's sources into shared libraries. See docs/manifest.md.
#pragma once

#include "core/planner.hpp"
#include "core/spec.hpp"
#include "core/subprocess.hpp"

#include <filesystem>
#include <functional>
#include <memory>

namespace sakia::impl {

using CommandRunner = std::function<CommandResult(const Subprocess&)>;

/// Fills each function's `libraries`, from its own `sources` or else the app's. C++ sources are
/// compiled unless the cache has them. Threads and processes may call it at once.
/// Throws `UsageError`, with the compiler's own words, for a source that is missing or wrong, and
/// `Error` if the cache cannot be written.
void compile_sources(AppSpec& spec);
/// The same, where `run` starts the compiler.
void compile_sources_by(AppSpec& spec, const CommandRunner& run);

/// The shared library of a plug-in's source, compiled or from the cache. Throws as above.
std::filesystem::path compile_plugin(const std::filesystem::path& source);

/// Checks `spec`, logs its warnings, and has `compile` find its code. Throws as `make_plan` and
/// `compile` do.
std::shared_ptr<const Plan> build_plan(AppSpec spec, const TriggerResolver& resolver,
                                       const std::function<void(AppSpec&)>& compile);

}  // namespace sakia::impl
