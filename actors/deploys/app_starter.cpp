#include "actors/deploys/app_starter.hpp"

#include "actors/sources/source_records.hpp"
#include "core/answer.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Whether objects wait for a cross-request trigger that none of `versions` has.
bool has_unowned_objects(const Streams& streams, const std::vector<VersionPtr>& versions) {
  std::set<std::string> triggers;
  for (const auto& [name, stream] : streams.triggers) {
    if (!stream.image.held.empty() || !stream.log.empty()) triggers.insert(name);
  }
  for (const auto& [id, entry] : streams.outbox_entries) triggers.insert(entry.trigger);
  for (const VersionPtr& version : versions) {
    for (const TriggerPlan& trigger : version->handle.plan->triggers) triggers.erase(trigger.name);
  }
  return !triggers.empty();
}

/// The same for a sink.
bool has_unowned_backlog(const Streams& streams, const std::vector<VersionPtr>& versions) {
  std::set<std::string> sinks;
  for (const auto& [name, sink] : streams.sinks) {
    if (!sink.backlog.empty()) sinks.insert(name);
  }
  for (const VersionPtr& version : versions) {
    for (const SinkPlan& sink : version->handle.plan->sinks) sinks.erase(sink.name);
  }
  return !sinks.empty();
}

/// Runs the coroutine, and then lets go of `held`.
Async<> holding(Async<> coroutine, std::shared_ptr<void> held) {
  co_await coroutine;
  held.reset();
}

}  // namespace

/// What is gathered of an app before it starts.
struct AppStarter::Startup {
  /// Reads the app's open work, and drops the versions that have none and cannot be loaded. It
  /// blocks.
  void read_work(const ServedApp& app) {
    const ServedVersion* current = versions.back().get();
    streams = app.storage->reader.streams(app.slot->number, [&](auto number) -> AppStore& {
      const auto owner =
          std::ranges::find(versions, number, [](auto& v) { return v->stored.number; });
      return *(owner != versions.end() ? owner->get() : current)->handle.store;
    });
    std::set<std::string> wanted_elsewhere;
    requests = StoredRequests::read_running(app, [&](const RequestHead& head) {
      if (!StoredRequests::is_elsewhere(head, others)) {
        return StoredRequests::version_of(head, versions, current, unloaded);
      }
      wanted_elsewhere.insert(head.summary.version);
      return static_cast<const ServedVersion*>(nullptr);
    });
    const bool has_unowned = has_unowned_objects(streams.streams, versions) ||
                             has_unowned_backlog(streams.streams, versions);
    for (auto& [hash, version] : unloaded)
      version.may_have_other_work = has_unowned || wanted_elsewhere.contains(hash);
    std::erase_if(unloaded, [](const auto& entry) { return !entry.second.has_work(); });

    std::set<std::uint64_t> loaded;
    for (const VersionPtr& version : versions) loaded.insert(version->stored.number);
    std::set<std::uint64_t> waiting;
    for (const auto& [hash, version] : unloaded) waiting.insert(version.stored.number);
    Rollout::prune(record, loaded, waiting);
  }

  StoredApp record;
  std::vector<ObjectPtr> new_files;
  std::vector<VersionPtr> versions;  ///< Those that are loaded. The current one is last.
  UnloadedVersions unloaded;
  std::set<PartitionId> others;  ///< As in `AppStorage`.
  StoredStreams streams;
  StoredRequests::Resumable requests;
};

Async<> AppStarter::recover_all() {
  const AppStoragePtr storage = apps_.storages().begin()->second;
  const std::vector<ServedAppPtr> apps = co_await add_stored_apps(storage, context_.admin);
  std::set<std::uint64_t> numbers;
  for (const ServedAppPtr& app : apps) {
    for (const StoredVersion& version : app->record().versions) numbers.insert(version.number);
  }
  co_await context_.strand.run(context_.admin, [&] {
    VersionFolder::keep_only(context_.options.node.data_folder, numbers);
  });

  const TurnQueue::Turn held = co_await updater_.turn();
  const auto start_all = [&](Strand::Job done) {
    const std::shared_ptr<void> until_last = answer_with(std::move(done));
    for (const ServedAppPtr& app : apps) {
      context_.strand.spawn(holding(recover(app, context_.builders), until_last));
    }
  };
  co_await context_.strand.until_called(start_all);
}

Async<> AppStarter::take_over(const AppStoragePtr& storage, ThreadPool& pool) {
  // It needs no turn: nothing else changes the app before its `OwnedApp` vouches for it.
  const std::vector<ServedAppPtr> apps = co_await add_stored_apps(storage, pool);
  for (const ServedAppPtr& app : apps) co_await recover(app, pool);
}

Async<std::vector<ServedAppPtr>> AppStarter::add_stored_apps(const AppStoragePtr& storage,
                                                             ThreadPool& pool) {
  std::vector<ServedAppPtr> apps;
  std::uint64_t last = storage->last_deployment;
  co_await context_.strand.run(pool, [&] {
    for (const AppNumber app : storage->reader.deleted_apps()) {
      last = std::max(last, static_cast<std::uint64_t>(app));
    }
    for (StoredApp& record : storage->reader.apps()) {
      for (const StoredVersion& version : record.versions) last = std::max(last, version.number);
      if (const auto& undone = record.rollout.last_rollback) {
        last = std::max(last, undone->version.number);
      }
      const auto& app = apps.emplace_back(std::make_shared<ServedApp>(storage, std::move(record)));
      app->late_size = storage->reader.late_size(app->slot->number);
      app->ticks = TickTracker{storage->reader.schedules(app->slot->number)};
      SourceRecords::restore(*app);
    }
  });
  storage->last_deployment = last;
  for (const ServedAppPtr& app : apps) apps_.add(app);
  for (const ServedAppPtr& app : apps) co_await gates_.restore(app, pool);
  co_await outbox_.resume(storage, pool);
  expiry_.serve(storage);
  co_return apps;
}

Async<> AppStarter::recover(ServedAppPtr app, ThreadPool& pool) {
  try {
    co_await start_stored(app, app->record(), pool);
  } catch (const Outage&) {
    throw;
  } catch (const std::exception& error) {
    if (context_.cluster != nullptr && app->storage->journal.is_failing()) {
      throw Outage{error.what()};
    }
    log(LogLevel::error,
        "the app " + quote(app->name()) +
            " cannot be loaded, and its requests wait for a deploy or a restart: " + error.what(),
        {app->name()});
    app->error = error.what();
  }
}

Async<> AppStarter::start_stored(const ServedAppPtr& app, StoredApp record, ThreadPool& pool) {
  const VersionPtr current = co_await loader_.load(app->name(), record.versions.back(), pool);
  const std::vector<ObjectPtr> no_files;
  co_await start(app, std::move(record), current, no_files, pool);
}

Async<> AppStarter::start(const ServedAppPtr& app, StoredApp record, VersionPtr current,
                          std::vector<ObjectPtr> new_files, ThreadPool& pool) {
  Startup startup{std::move(record), std::move(new_files)};
  startup.versions.push_back(std::move(current));
  co_await loader_.unload_on_failure(prepare(app, startup, pool), startup.versions);

  std::set<std::uint64_t> dropped;
  for (const StoredVersion& old : app->record().versions) dropped.insert(old.number);
  for (const StoredVersion& kept : startup.record.versions) dropped.erase(kept.number);
  co_await loader_.remove_files(dropped, pool);
  for (const auto& [hash, version] : startup.unloaded) {
    log(LogLevel::error,
        "the version " + hash + " cannot be loaded, so its " +
            counted(version.requests, "request") +
            " must wait; cancel and retry moves one to the current version: " + version.error,
        {app->name()});
  }

  // The node hears of all this before a call can reach it, or an old version can retire.
  app->slot->streams = std::move(startup.streams.slots);
  startup.streams.streams.resuming = startup.requests.size();
  app->error.clear();
  app->unloaded = std::move(startup.unloaded);
  apps_.add(app);
  updater_.install(app, std::move(startup.record), startup.versions,
                   std::move(startup.streams.streams));
  stored_.resume(std::move(startup.requests));
  if (!app->unloaded.empty()) reloader_.keep_trying(app, std::chrono::seconds{1});
}

Async<> AppStarter::prepare(const ServedAppPtr& app, Startup& startup, ThreadPool& pool) {
  const std::vector<StoredVersion>& listed = startup.record.versions;
  for (const StoredVersion& old : std::span{listed}.first(listed.size() - 1)) {
    try {
      VersionPtr version = co_await loader_.load(app->name(), old, pool);
      startup.versions.insert(startup.versions.end() - 1, std::move(version));
    } catch (const Outage&) {
      throw;
    } catch (const Error& error) {
      startup.unloaded[old.hash] = {old, error.what()};
    }
  }
  for (const VersionPtr& version : startup.versions) {
    co_await loader_.open_collections(app, *version, pool);
  }
  co_await fail_crashed_requests(*app, pool);
  startup.others = app->storage->others;
  co_await context_.strand.run(pool, [&] { startup.read_work(*app); });
  const bool is_stored = std::ranges::equal(listed, app->record().versions, {},
                                            &StoredVersion::number, &StoredVersion::number);
  if (!is_stored) co_await updater_.store(*app, startup.record, std::move(startup.new_files));
}

Async<> AppStarter::fail_crashed_requests(ServedApp& app, ThreadPool& pool) {
  CrashLog* crashes = code_.crashes();
  if (crashes == nullptr) co_return;
  std::map<RequestId, std::string> causes;
  const std::set<PartitionId> others = app.storage->others;
  co_await context_.strand.run(pool, [&] {
    for (const RequestId id : app.storage->reader.running(app.slot->number)) {
      if (others.contains(partition_of(id))) continue;
      if (const auto cause = crashes->cause_for(id)) causes[id] = *cause;
    }
  });
  for (const auto& crash : causes) {
    co_await stored_.end(app, crash.first, RequestState::failed, crash.second, pool);
    co_await context_.strand.run(pool, [&] { crashes->forget(crash.first); });
    log(LogLevel::warn, "the request failed: " + crash.second, {app.name(), crash.first});
  }
}

}  // namespace sakia::impl
