#include "server/versions.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "server/version_folder.hpp"

#include <algorithm>
#include <future>
#include <latch>

namespace sakia::impl {
namespace {

VersionFolder folder_of(const Books& books, std::uint64_t number) {
  return {books.options.node.data_folder, number};
}

/// Calls `begin` with a handler, and waits until that has been called.
template <class Begin>
void await(Begin begin) {
  const auto done = std::make_shared<std::promise<void>>();
  begin([done] { done->set_value(); });
  done->get_future().wait();
}

VersionPtr load(Books& books, const std::string& name, const StoredVersion& stored) {
  const VersionFolder folder = folder_of(books, stored.number);
  try {
    AppHandle handle = books.node->load(folder.build(name, books.triggers), {});
    return std::make_shared<ServedVersion>(ServedVersion{stored, std::move(handle)});
  } catch (const std::exception&) {
    const Refusal refusal = current_refusal();
    refuse({refusal.kind, folder.for_author(refusal.detail)});
  }
}

/// For a version that was never installed.
void unload(Books& books, const ServedVersion& version) {
  await([&](auto done) { books.node->retire(version.handle, done); });
}

void store_record(Books& books, const ServedApp& app, const StoredApp& record) {
  books.journal.store({.app = app.slot, .app_record = std::make_unique<StoredApp>(record)});
}

void on_retired(Books& books, const VersionPtr& version) {
  const std::lock_guard admin{books.admin_mutex};
  ServedApp& app = *version->app;
  if (app.is_deleted) return;
  StoredApp record = app.stored;
  std::erase_if(record.versions, [&](auto& one) { return one.number == version->stored.number; });
  try {
    store_record(books, app, record);
    folder_of(books, version->stored.number).remove();
  } catch (const Error& error) {
    log(LogLevel::warn, std::string{"an old version's files stay for now: "} + error.what(),
        {app.name()});
  }
  const std::lock_guard lock{books.mutex};
  app.stored = std::move(record);
  std::erase(app.versions, version);
  books.versions_by_number.erase(version->stored.number);
  books.versions_by_id.erase(version->handle.id);
}

/// Enters a version, and returns a pointer whose last copy retires it. It needs the books' mutex.
VersionPtr enter(Books& books, const ServedAppPtr& app, const VersionPtr& version) {
  version->app = app;
  for (const FunctionSpec& function : version->handle.plan->spec.functions) {
    const auto known = app->functions.try_emplace(function.name, Metrics::Function{function.name});
    version->functions.push_back(&known.first->second);
  }
  app->versions.push_back(version);
  books.versions_by_number[version->stored.number] = version;
  books.versions_by_id[version->handle.id] = version;
  const auto retire = [&books, version] {
    if (books.phase >= Books::Phase::stopping) return;
    books.node->retire(version->handle, [&books, version] {
      books.admin.post([&books, version] { on_retired(books, version); });
    });
  };
  return {version.get(), [&books, retire](auto*) {
            if (books.phase < Books::Phase::stopping) books.admin.post(retire);
          }};
}

struct Unfinished {
  StoredStreams streams;
  std::vector<std::pair<LivePtr, CheckpointPtr>> requests;
};

/// What belonged to a version that is not among `versions` goes to the last of them.
const ServedVersion& version_for(const std::vector<VersionPtr>& versions, std::uint64_t number) {
  const auto found = std::ranges::find(versions, number, [](auto& v) { return v->stored.number; });
  return found == versions.end() ? *versions.back() : **found;
}

Unfinished read_unfinished(Books& books, const ServedApp& app,
                           const std::vector<VersionPtr>& versions) {
  const auto store_of = [&](std::uint64_t number) -> AppStore& {
    return *version_for(versions, number).handle.store;
  };
  Unfinished found{books.reader.streams(app.slot->number, store_of)};
  for (const RequestId id : books.reader.running(app.slot->number)) {
    auto stored = books.reader.request(id, store_of);
    if (!stored || !stored->body.checkpoint) throw MissingPiece{};
    const ServedVersion& version = version_for(versions, stored->head.deployment);
    auto request = std::make_shared<LiveRequest>();
    request->head = std::move(stored->head);
    request->head.deployment = version.stored.number;
    request->head.summary.version = version.stored.hash;
    request->params = std::move(stored->body.params);
    request->timeline = std::move(stored->body.timeline);
    request->puts = {stored->body.puts.begin(), stored->body.puts.end()};
    request->share = Share{app.burden};
    request->share.grow_to(stored->blobs.size());
    request->blobs = std::make_shared<Blobs>(std::move(stored->blobs));
    found.requests.emplace_back(std::move(request), std::move(stored->body.checkpoint));
  }
  return found;
}

/// Those of `record` before its last that can be loaded. It leaves the others out of `record`.
std::vector<VersionPtr> load_older(Books& books, StoredApp& record) {
  std::vector<VersionPtr> versions;
  for (auto old = record.versions.begin(); old + 1 != record.versions.end();) {
    try {
      versions.push_back(load(books, record.name, *old));
      ++old;
    } catch (const Error& error) {
      log(LogLevel::warn,
          "the version " + old->hash +
              " cannot be loaded, so its requests go on with the current one: " + error.what(),
          {record.name});
      old = record.versions.erase(old);
    }
  }
  return versions;
}

/// Starts an app that has no version in the node, with all that it has on disk. `current` is the
/// last version of `record`.
void start_app(Books& books, const ServedAppPtr& app, StoredApp record, const VersionPtr& current) {
  std::vector<VersionPtr> versions = load_older(books, record);
  versions.push_back(current);
  Unfinished unfinished;
  std::vector<StoredVersion> dropped = app->stored.versions;
  std::erase_if(dropped, [&](auto& old) {
    return version_for(versions, old.number).stored.number == old.number;
  });
  try {
    unfinished = read_unfinished(books, *app, versions);
    if (!dropped.empty() || record.versions.size() != app->stored.versions.size()) {
      store_record(books, *app, record);
    }
  } catch (const std::exception&) {
    for (const VersionPtr& version : versions) unload(books, *version);
    throw;
  }
  for (const StoredVersion& old : dropped) folder_of(books, old.number).remove();
  app->slot->streams = std::move(unfinished.streams.slots);

  // The node hears of all this before a call can reach it, or an old version can retire.
  std::vector<VersionPtr> held;
  const std::lock_guard lock{books.mutex};
  std::vector<Deployment> deployments;
  for (const VersionPtr& version : versions) {
    held.push_back(enter(books, app, version));
    deployments.push_back({version->handle.id, version->stored.number});
    books.node->control(version->handle, record.controls);
  }
  books.node->install(std::move(deployments), std::move(unfinished.streams.streams));
  for (auto& [request, checkpoint] : unfinished.requests) {
    books.tracker.enter(request, request->head.deployment);
    books.node->resume(request->version->handle, std::move(checkpoint));
  }
  app->stored = std::move(record);
  app->current = held.back();
  app->error.clear();
  books.apps[app->name()] = app;
  books.apps_by_number[app->slot->number] = app;
}

void switch_version(Books& books, const ServedAppPtr& app, StoredApp record,
                    const VersionPtr& next) {
  try {
    store_record(books, *app, record);
  } catch (const Error&) {
    unload(books, *next);
    throw;
  }
  const std::lock_guard lock{books.mutex};
  const VersionPtr held = enter(books, app, next);
  for (const VersionPtr& version : app->versions) {
    books.node->control(version->handle, record.controls);
  }
  books.node->install({{next->handle.id, next->stored.number}}, {});
  app->stored = std::move(record);
  app->current = held;
}

void recover_app(Books& books, const ServedAppPtr& app) {
  try {
    start_app(books, app, app->stored, load(books, app->name(), app->stored.versions.back()));
  } catch (const std::exception& error) {
    log(LogLevel::error,
        "the app " + quote(app->name()) +
            " cannot be loaded, and its requests wait for a deploy or a restart: " + error.what(),
        {app->name()});
    const std::lock_guard lock{books.mutex};
    app->error = error.what();
  }
}

ServedAppPtr app_named(Books& books, const std::string& name) {
  const std::lock_guard lock{books.mutex};
  return books.find_app(name);
}

AppSummary summary_of(Books& books, const ServedApp& app) {
  const std::lock_guard lock{books.mutex};
  return app.summary();
}

/// If that is the app's current version, this restores its deleted triggers and describes it.
std::optional<AppSummary> deploy_again(Books& books, const std::string& name,
                                       const std::string& hash) {
  const std::lock_guard admin{books.admin_mutex};
  const ServedAppPtr app = app_named(books, name);
  if (!app || !app->current || app->current->stored.hash != hash) return std::nullopt;
  if (Controls controls = app->stored.controls; !controls.deleted_triggers.empty()) {
    controls.deleted_triggers.clear();
    set_controls(books, *app, std::move(controls));
  }
  return summary_of(books, *app);
}

AppSummary make_current(Books& books, const std::string& name, const VersionPtr& version) {
  const std::lock_guard admin{books.admin_mutex};
  ServedAppPtr app = app_named(books, name);
  if (!app) app = std::make_shared<ServedApp>(StoredApp{AppNumber{version->stored.number}, name});
  version->stored.deployed_at = books.node->now();
  StoredApp record = app->stored;
  record.versions.push_back(version->stored);
  record.controls.deleted_triggers.clear();
  (app->current ? switch_version : start_app)(books, app, std::move(record), version);
  log(LogLevel::info, "deployed the version " + version->stored.hash, {name});
  return summary_of(books, *app);
}

}  // namespace

void recover_apps(Books& books) {
  std::vector<ServedAppPtr> apps;
  std::set<std::uint64_t> numbers;
  for (StoredApp& record : books.reader.apps()) {
    for (const StoredVersion& version : record.versions) numbers.insert(version.number);
    const auto& app = apps.emplace_back(std::make_shared<ServedApp>(std::move(record)));
    books.apps[app->name()] = app;
    books.apps_by_number[app->slot->number] = app;
  }
  VersionFolder::keep_only(books.options.node.data_folder, numbers);
  for (const AppNumber app : books.reader.deleted_apps()) {
    numbers.insert(static_cast<std::uint64_t>(app));
  }
  if (!numbers.empty()) books.last_deployment = *numbers.rbegin();

  const std::lock_guard admin{books.admin_mutex};
  const auto left = std::make_shared<std::latch>(std::ssize(apps));
  for (const ServedAppPtr& app : apps) {
    books.builders.post([&books, app, left] {
      recover_app(books, app);
      left->count_down();
    });
  }
  left->wait();
}

AppSummary deploy_files(Books& books, const std::string& name, std::vector<ObjectPtr> files) {
  const std::string hash = check_upload(files);
  if (auto same = deploy_again(books, name, hash)) return std::move(*same);
  const StoredVersion stored{++books.last_deployment, hash};
  const VersionFolder folder = folder_of(books, stored.number);
  try {
    folder.write(std::exchange(files, {}));
    return make_current(books, name, load(books, name, stored));
  } catch (const std::exception&) {
    folder.remove();
    throw;
  }
}

void set_controls(Books& books, ServedApp& app, Controls controls) {
  StoredApp record = app.stored;
  record.controls = std::move(controls);
  store_record(books, app, record);
  const std::lock_guard lock{books.mutex};
  for (const VersionPtr& version : app.versions) {
    books.node->control(version->handle, record.controls);
  }
  app.stored = std::move(record);
}

void remove_app(Books& books, ServedApp& app) {
  books.journal.store({.app = app.slot, .deletes_app = true});
  {
    const std::lock_guard lock{books.mutex};
    app.is_deleted = true;
    books.apps.erase(app.name());
    books.apps_by_number.erase(app.slot->number);
    for (const LivePtr& ended : std::exchange(app.recent, {})) {
      const auto listed = books.requests.find(ended->head.summary.id);
      if (listed != books.requests.end() && listed->second == ended) books.requests.erase(listed);
    }
  }
  await([&](auto done) { books.node->remove(app.name(), done); });
  for (const StoredVersion& version : app.stored.versions)
    folder_of(books, version.number).remove();
  log(LogLevel::info, "deleted the app", {app.name()});

  const std::lock_guard lock{books.mutex};
  for (const VersionPtr& version : std::exchange(app.versions, {})) {
    books.versions_by_number.erase(version->stored.number);
    books.versions_by_id.erase(version->handle.id);
  }
  app.current.reset();
}

}  // namespace sakia::impl
