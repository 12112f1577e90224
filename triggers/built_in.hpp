// The built-in kinds of trigger, and how the runtime hosts each.
#pragma once

#include "core/plan.hpp"

namespace sakia::impl {

/// Throws `UsageError`, with the spec's origin, for an unknown kind or wrong settings.
TriggerType built_in_type(const TriggerSpec& spec);

TriggerType rerun_type(const RerunSpec& spec);

/// `late` and `drop_late`, which every cross-request trigger that diverts objects has.
void read_late_settings(const Settings& settings, TriggerType& type);

}  // namespace sakia::impl
