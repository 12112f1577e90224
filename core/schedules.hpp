// What every program knows of schedules. Only a server reads zones, and ticks.
#pragma once

#include "core/spec.hpp"

#include <string>

namespace sakia::impl {

/// Throws `UsageError` unless the system's tz database has a zone of that name.
void check_zone(const std::string& name);

/// Equal for schedules with the same function and times. It is stored, so it must stay as it is.
std::string schedule_key(const ScheduleSpec& schedule);

}  // namespace sakia::impl
