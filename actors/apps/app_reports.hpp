// What users are told of an app.
#pragma once

#include "actors/apps/served_app.hpp"
#include "actors/apps/service_context.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace sakia::impl {

AppSummary app_summary(const ServiceContext& context, const ServedApp& app);
Metrics::App app_metrics(const ServedApp& app);

/// Those of the current version, and then the paused ones that only older versions have, since
/// their requests wait for someone to resume them. The app must be loaded.
std::vector<TriggerSummary> trigger_summaries(const ServedApp& app);

using VersionsActivity = std::map<std::uint64_t, AppActivity>;

/// Both must be of one version.
void add_activity(AppActivity& sum, const AppActivity& more);
/// Adds to `sum` what the versions are doing on this shard, and then calls `done` with it.
void inspect_versions(const ServiceContext& context, std::vector<VersionPtr> versions,
                      VersionsActivity sum, std::function<void(VersionsActivity)> done);

/// Asks the node what the app's versions are doing, and then replies.
void report_details(const ServiceContext& context, const ServedApp& app,
                    VersionsActivity of_followers, Reply<AppDetails> reply);

}  // namespace sakia::impl
