// The node's log, on standard error. SAKIA_LOG sets the level; the default is `warn`.
#pragma once

#include <string_view>

namespace sakia::impl {

enum class LogLevel { debug, info, warn, error };

void log(LogLevel level, std::string_view message);

}  // namespace sakia::impl
