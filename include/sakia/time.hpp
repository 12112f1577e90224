#pragma once

#include <chrono>

namespace sakia {

using Duration = std::chrono::nanoseconds;

/// A moment, counted from the Unix epoch.
using Time = std::chrono::sys_time<Duration>;

}  // namespace sakia
