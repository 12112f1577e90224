#include "actors/deploys/app_updater.hpp"

#include "actors/divisible.hpp"
#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {

Async<> AppUpdater::store(const ServedApp& app, const StoredApp& record,
                          std::vector<ObjectPtr> new_files) {
  return context_.store(*app.storage, {.app = app.slot,
                                       .app_record = std::make_unique<StoredApp>(record),
                                       .new_files = std::move(new_files)});
}

void AppUpdater::install(const ServedAppPtr& app, StoredApp record,
                         const std::vector<VersionPtr>& added, Streams streams) {
  std::map<std::uint64_t, VersionPtr> pins;
  for (const VersionPtr& held : {app->current, app->candidate, app->previous}) {
    if (held) pins[held->stored.number] = held;
  }
  for (const VersionPtr& version : added) {
    apps_.add_version(app, version);
    const VersionPtr& held = pins[version->stored.number] = pin(version);
    if (!app->storage->others.empty()) app->inherited[version->stored.number] = held;
  }
  app->rollout.adopt(std::move(record));
  app->current = pins[app->rollout.current()];
  app->candidate = pins[app->rollout.candidate()];
  app->previous = pins[app->rollout.previous()];

  apply_controls(*app);
  std::vector<Deployment> deployments;
  for (const StoredVersion& stored : app->record().versions) {
    if (const VersionPtr& version = pins[stored.number]) {
      deployments.push_back({version->handle.id, stored.number, stored.hash, app->catalog});
    }
  }
  if (!deployments.empty()) context_.node.install(std::move(deployments), std::move(streams));
  flush_previous(app);
  apps_.publish_claims(*app);
  announce(*app);
}

Async<> AppUpdater::set_controls(ServedApp& app, Controls controls) {
  StoredApp record = app.record();
  record.controls = std::move(controls);
  co_await store(app, record);
  app.rollout.amend(std::move(record));
  apply_controls(app);
  announce(app);
}

void AppUpdater::announce(ServedApp& app) const {
  ++app.revision;
  on_change_(app.name());
}

Async<> AppUpdater::drop_needless_versions(ServedApp& app) {
  std::set<std::uint64_t> dropped;
  for (const auto& [hash, version] : app.unloaded) {
    if (!version.has_work()) dropped.insert(version.stored.number);
  }
  if (dropped.empty()) co_return;
  StoredApp record = app.rollout.without(dropped);
  co_await store(app, record);
  co_await loader_.remove_files(dropped, context_.admin);
  app.rollout.amend(std::move(record));
  std::erase_if(app.unloaded, [](const auto& entry) { return !entry.second.has_work(); });
  if (context_.cluster != nullptr) context_.cluster->on_change();
}

VersionPtr AppUpdater::pin(const VersionPtr& version) {
  // In a later job, so that the node first gets the requests that are being resumed.
  return {version.get(), [this, &strand = context_.strand, version](auto*) {
            strand.post([this, version] { retire(version); });
          }};
}

void AppUpdater::retire(const VersionPtr& version) {
  if (context_.is_stopping()) return;
  context_.node.retire(version->handle, context_.strand.on_loop([this, version] {
    if (!context_.is_stopping()) context_.strand.spawn(forget_retired(version));
  }));
}

Async<> AppUpdater::forget_retired(VersionPtr version) {
  const TurnQueue::Turn held = co_await turn();
  ServedApp& app = *version->app;
  if (app.is_gone()) co_return;
  if (app.follower) {
    apps_.remove_version(version);
    app.note_news();
    co_return;
  }
  std::set<std::uint64_t> retired;
  retired.insert(version->stored.number);
  StoredApp record = app.rollout.without(retired);
  try {
    co_await store(app, record);
    co_await loader_.remove_files(retired, context_.admin);
  } catch (const Error& error) {
    log(LogLevel::warn, std::string{"an old version's files stay for now: "} + error.what(),
        {app.name()});
  }
  app.rollout.amend(std::move(record));
  apps_.remove_version(version);
  if (context_.cluster != nullptr) context_.cluster->on_change();
  flush_previous(version->app);  // Its last requests may have fed that one's triggers.
}

void AppUpdater::apply_controls(const ServedApp& app) const {
  Controls controls = app.record().controls;
  // The home may have paused the app meanwhile.
  if (app.follower && app.follower->has_lapsed) controls.is_paused = true;
  for (const VersionPtr& version : app.versions) {
    controls.is_standby = version != app.current && version != app.candidate;
    context_.node.control(version->handle, controls);
  }
}

void AppUpdater::flush_previous(const ServedAppPtr& app) {
  const std::uint64_t round = ++app->flush_round;
  if (!app->previous || app->follower) return;
  if (std::ranges::none_of(app->previous->handle.plan->triggers, is_across_requests)) return;
  context_.strand.post([this, app, round] { try_to_flush(app, round); });
}

void AppUpdater::try_to_flush(const ServedAppPtr& app, std::uint64_t round) {
  using namespace std::chrono_literals;
  if (context_.is_stopping() || round != app->flush_round) return;
  if (!app->previous || app->storage->is_closed) return;
  const auto again = [this, app, round] {
    context_.strand.after(20ms, [this, app, round] { try_to_flush(app, round); });
  };
  if (!app->is_idle(*app->previous)) return again();
  check_previous_(app, [this, app, round, again](bool is_unused) {
    if (!is_unused || round != app->flush_round || context_.is_stopping()) return again();
    context_.node.flush(app->previous->handle, 1s,
                        context_.strand.on_loop([again](bool has_drained) {
                          if (!has_drained) again();
                        }));
  });
}

}  // namespace sakia::impl
