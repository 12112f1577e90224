// What users are told of an app.
#pragma once

#include "actors/apps/served_app.hpp"
#include "actors/apps/service_context.hpp"

#include <cstdint>
#include <map>
#include <vector>

namespace sakia::impl {

AppSummary app_summary(const ServiceContext& context, const ServedApp& app);
Metrics::App app_metrics(const ServedApp& app);

/// Those of the current version, and then the paused ones that only older versions have, since
/// their requests wait for someone to resume them. The app must be loaded.
std::vector<TriggerSummary> trigger_summaries(const ServedApp& app);

using VersionsActivity = std::map<std::uint64_t, AppActivity>;

/// Asks the node what the app's versions are doing, and then replies.
void report_details(const ServiceContext& context, const ServedApp& app,
                    const std::vector<VersionsActivity>& of_followers, Reply<AppDetails> reply);

}  // namespace sakia::impl
