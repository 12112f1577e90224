// Turns an app's sources into shared libraries. See docs/manifest.md.
#pragma once

#include "core/spec.hpp"

namespace sakia::impl {

/// Fills each function's `libraries`, from its own `sources` or else the app's. C++ sources are
/// compiled unless the cache has them. Threads and processes may call it at once.
/// Throws `UsageError`, with the compiler's own words, for a source that is missing or wrong, and
/// `Error` if the cache cannot be written.
void compile_sources(AppSpec& spec);

}  // namespace sakia::impl
