#pragma once

#include <sakia/extensions.hpp>

namespace sakia::impl {

/// Appends objects' bytes to the file `path`, each once. docs/sinks.md has the rules.
OpenSink file_sink(const Settings& settings);

}  // namespace sakia::impl
