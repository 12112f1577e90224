#include "actors/apps/app_reports.hpp"

#include "actors/schedules/timetable.hpp"
#include "actors/sources/source_reports.hpp"
#include "buckets/collections/collection_catalog.hpp"

#include <algorithm>
#include <set>
#include <span>

namespace sakia::impl {
namespace {

/// Those that the manifest has, without the ones behind `rerun`.
std::span<const TriggerPlan> written_triggers(const Plan& plan) {
  return std::span{plan.triggers}.first(plan.spec.triggers.size());
}

TriggerSummary::State state_of(const Controls& controls, const std::string& trigger) {
  using enum TriggerSummary::State;
  if (controls.deleted_triggers.contains(trigger)) return deleted;
  return controls.paused_triggers.contains(trigger) ? paused : active;
}

std::vector<CollectionSummary> collections_of(const ServedApp& app, const Ownership* cluster) {
  std::vector<CollectionSummary> all;
  if (!app.catalog || !app.current) return all;
  auto states = app.catalog->states();
  for (const CollectionSpec& spec : app.current->handle.plan->spec.collections) {
    const CollectionState& state = states[spec.name];
    CollectionSummary& made =
        all.emplace_back(CollectionSummary{spec.name, spec.is_strong, state.keys, state.bytes});
    if (cluster == nullptr) continue;
    made.holders.push_back(cluster->name_of({}));
    for (const NodeId node : state.holders) made.holders.push_back(cluster->name_of(node));
    std::ranges::sort(made.holders);
    if (spec.is_strong) made.leader = cluster->name_of(state.leader);
    made.term = static_cast<std::uint64_t>(state.term);
  }
  return all;
}

/// All that is known without asking the node.
AppDetails details_of(const ServiceContext& context, const ServedApp& app) {
  AppDetails details{.summary = app_summary(context, app), .requests = app.counts};
  for (const StoredVersion& version : app.record().versions) {
    AppDetails::Version& listed =
        details.versions.emplace_back(AppDetails::Version{version.hash, version.deployed_at});
    const auto loaded =
        std::ranges::find(app.versions, version.number, [](auto& v) { return v->stored.number; });
    if (const auto unloaded = app.unloaded.find(version.hash); unloaded != app.unloaded.end()) {
      listed.active_requests = unloaded->second.requests;
    }
    if (loaded == app.versions.end()) continue;
    listed.active_requests = (*loaded)->active_requests + (*loaded)->followers_requests;
    listed.service = (*loaded)->service;
    if (*loaded == app.candidate) listed.percent = app.record().rollout.percent;
    if (app.is_idle(**loaded)) details.versions.pop_back();
  }
  details.versions.back().is_current = true;
  details.versions.back().percent = 100 - (app.candidate ? app.record().rollout.percent : 0);
  if (!app.current) return details;

  const Plan& plan = *app.current->handle.plan;
  for (const FunctionSpec& function : plan.spec.functions) {
    const Metrics::Function& counts = app.functions.at(function.name);
    details.functions.push_back({.name = function.name,
                                 .sends = function.sends,
                                 .on_failure = function.on_failure,
                                 .side_effects = function.side_effects,
                                 .is_serial = function.is_serial,
                                 .rate = function.rate,
                                 .done = counts.done,
                                 .failed = counts.failed});
  }
  for (const BucketPlan& bucket : plan.buckets) {
    details.buckets.push_back({bucket.name, bucket.is_external});
  }
  for (const TimetablePtr& schedule : app.current->schedules) {
    auto& next = details.schedules.emplace_back(AppDetails::Schedule{schedule->spec()}).next;
    if (!details.summary.is_paused) next = schedule->next(std::chrono::system_clock::now());
  }
  constexpr std::size_t most_partitions = 100;
  details.sources = source_summaries(app, most_partitions);
  details.sinks = app.sinks;
  details.triggers = trigger_summaries(app);
  for (const Watermark& watermark : details.summary.watermarks) {
    const auto found =
        std::ranges::find(details.triggers, watermark.trigger, &TriggerSummary::name);
    if (found != details.triggers.end()) found->watermark = watermark;
  }
  return details;
}

template <class Item>
std::map<std::string_view, Item*> by_name(std::vector<Item>& items) {
  std::map<std::string_view, Item*> named;
  for (Item& item : items) named[item.name] = &item;
  return named;
}

void show_activity(AppDetails& details, const Plan& plan, const AppActivity& activity) {
  details.executors += activity.executors;
  const auto functions = by_name(details.functions);
  for (std::size_t i = 0; i < activity.functions.size(); ++i) {
    const auto found = functions.find(plan.functions[i].spec.name);
    if (found == functions.end()) continue;
    found->second->queued += activity.functions[i].queued;
    found->second->running += activity.functions[i].running;
  }
  const auto triggers = by_name(details.triggers);
  for (std::size_t i = 0; i < activity.triggers.size(); ++i) {
    const auto found = triggers.find(plan.triggers[i].name);
    if (found == triggers.end()) continue;
    found->second->held += activity.triggers[i].held;
    found->second->paused_firings += activity.triggers[i].paused_firings;
    if (found->second->waits_for.empty()) found->second->waits_for = activity.triggers[i].waits_for;
  }
}

}  // namespace

AppSummary app_summary(const ServiceContext& context, const ServedApp& app) {
  const StoredApp& record = app.record();
  const StoredRollout& rollout = record.rollout;
  const auto describe = [&app](std::uint64_t number, const VersionPtr& loaded) {
    std::optional<AppSummary::Version> version;
    if (const StoredVersion* found = app.rollout.find(number)) {
      version = {found->hash, loaded ? loaded->service : "", found->deployed_at};
    }
    return version;
  };
  AppSummary summary{.name = app.name(),
                     .version = record.versions.back().hash,
                     .service = app.current ? app.current->service : "",
                     .deployed_at = record.versions.back().deployed_at,
                     .is_paused = record.controls.is_paused,
                     .entry = app.current ? app.current->handle.plan->spec.entry : "",
                     .active_requests = app.active_requests + app.followers_requests,
                     .error = app.error,
                     .candidate = describe(rollout.candidate, app.candidate),
                     .percent = rollout.percent,
                     .previous = describe(rollout.previous, app.previous),
                     .watched_until = rollout.watched_until};
  if (const auto& last = rollout.last_rollback) {
    summary.last_rollback = {last->version.hash, last->at, last->reason};
  }
  summary.collections = collections_of(app, context.cluster);
  for (const auto& [hash, version] : app.unloaded) {
    summary.unloaded.push_back({hash, version.requests, version.error});
  }
  if (const VersionPtr& newest = app.candidate ? app.candidate : app.current) {
    summary.missing_secrets = context.secrets.missing_for(newest->handle.plan->spec);
  }
  summary.watermarks = app.live_watermarks();
  return summary;
}

Metrics::App app_metrics(const ServedApp& app) {
  Metrics::App metrics{.name = app.name(),
                       .active_requests = app.active_requests + app.followers_requests,
                       .overloads = app.overloads,
                       .requests = app.counts,
                       .request_time = app.request_time,
                       .rollbacks = app.rollbacks,
                       .starts = app.starts,
                       .watermarks = app.live_watermarks(),
                       .late_size = app.late_size,
                       .sources = source_summaries(app, 0),
                       .sinks = app.sinks};
  for (const auto& [name, function] : app.functions) metrics.functions.push_back(function);
  return metrics;
}

std::vector<TriggerSummary> trigger_summaries(const ServedApp& app) {
  std::vector<TriggerSummary> triggers;
  std::set<std::string_view> names;
  std::vector<VersionPtr> versions{app.current};
  versions.insert(versions.end(), app.versions.rbegin(), app.versions.rend());
  for (const VersionPtr& version : versions) {
    if (app.is_idle(*version)) continue;
    const Plan& plan = *version->handle.plan;
    for (const TriggerPlan& trigger : written_triggers(plan)) {
      const auto state = state_of(app.record().controls, trigger.name);
      if (version != app.current && state != TriggerSummary::State::paused) continue;
      if (!names.insert(trigger.name).second) continue;
      triggers.push_back({trigger.name, plan.buckets[trigger.bucket].name, trigger.kind,
                          plan.functions[trigger.run].spec.name, state});
    }
  }
  return triggers;
}

void inspect_versions(const ServiceContext& context, std::vector<VersionPtr> versions,
                      VersionsActivity sum, std::function<void(VersionsActivity)> done) {
  if (versions.empty() || context.is_stopping()) return done(std::move(sum));
  const VersionPtr version = versions.back();
  versions.pop_back();
  context.node.inspect(
      version->handle, [&context, number = version->stored.number, versions, sum = std::move(sum),
                        done = std::move(done)](const AppActivity& activity) mutable {
        add_activity(sum[number], activity);
        inspect_versions(context, std::move(versions), std::move(sum), std::move(done));
      });
}

void add_activity(AppActivity& sum, const AppActivity& more) {
  sum.executors += more.executors;
  sum.functions.resize(std::max(sum.functions.size(), more.functions.size()));
  for (std::size_t i = 0; i < more.functions.size(); ++i) {
    sum.functions[i].queued += more.functions[i].queued;
    sum.functions[i].running += more.functions[i].running;
  }
  sum.triggers.resize(std::max(sum.triggers.size(), more.triggers.size()));
  for (std::size_t i = 0; i < more.triggers.size(); ++i) {
    sum.triggers[i].held += more.triggers[i].held;
    sum.triggers[i].paused_firings += more.triggers[i].paused_firings;
    if (sum.triggers[i].waits_for.empty()) sum.triggers[i].waits_for = more.triggers[i].waits_for;
  }
}

void report_details(const ServiceContext& context, const ServedApp& app,
                    VersionsActivity of_followers, Reply<AppDetails> reply) {
  inspect_versions(context, app.versions, std::move(of_followers),
                   [details = details_of(context, app), versions = app.versions,
                    reply = std::move(reply)](VersionsActivity all) mutable {
                     // The newest first, since the first says what a trigger waits for.
                     for (auto next = versions.rbegin(); next != versions.rend(); ++next) {
                       const ServedVersion& version = **next;
                       show_activity(details, *version.handle.plan, all[version.stored.number]);
                     }
                     reply(std::move(details));
                   });
}

}  // namespace sakia::impl
