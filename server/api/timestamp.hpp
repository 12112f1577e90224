// Times as RFC 3339 writes them.
#pragma once

#include <sakia/time.hpp>

#include <string>
#include <string_view>

namespace sakia::impl {

/// In UTC, with microseconds.
std::string format_timestamp(Time time);

/// With any offset, and down to nanoseconds. Throws `UsageError`.
Time parse_timestamp(std::string_view text);

}  // namespace sakia::impl
