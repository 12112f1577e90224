#include "server/versions.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "server/collections.hpp"
#include "server/limits.hpp"
#include "server/rollouts.hpp"
#include "server/service_id.hpp"
#include "server/stored_requests.hpp"
#include "server/traffic.hpp"
#include "server/version_folder.hpp"

#include <algorithm>
#include <future>
#include <latch>

namespace sakia::impl {
namespace {

VersionFolder folder_of(const Books& books, std::uint64_t number) {
  return {books.options.node.data_folder, number};
}

/// A cluster's cache of code tidies itself.
void remove_files(const Books& books, std::uint64_t number) {
  if (!books.code) folder_of(books, number).remove();
}

/// Calls `begin` with a handler, and waits until that has been called.
template <class Begin>
void await(Begin begin) {
  const auto done = std::make_shared<std::promise<void>>();
  begin([done] { done->set_value(); });
  done->get_future().wait();
}

template <class T, class Begin>
T await_value(Begin begin) {
  T value;
  await([&](auto done) {
    begin([&value, done](T given) {
      value = std::move(given);
      done();
    });
  });
  return value;
}

VersionPtr load(Books& books, const std::string& name, const StoredVersion& stored) {
  const CodeName code{name, stored.number, stored.hash};
  const auto folder = books.code ? books.code->folder_of(code) : folder_of(books, stored.number);
  try {
    const auto plan = books.code
                          ? books.code->plan_of(code)
                          : folder.build(name, books.triggers, books.options.node.sandbox.get());
    auto version =
        std::make_shared<ServedVersion>(ServedVersion{stored, books.node->load(plan, {})});
    version->has_side_effects = plan->has_side_effects();
    version->routes = std::make_shared<const RouteMap>(plan->spec);
    version->service = service_id(*plan, stored.hash, books.options);
    return version;
  } catch (const Outage&) {
    throw;
  } catch (const std::exception&) {
    const Refusal refusal = current_refusal();
    const bool lacks_plugin = !books.plugin_trouble.empty() &&
                              refusal.detail.find("unknown custom type") != std::string::npos;
    refuse({refusal.kind, folder.for_author(refusal.detail) +
                              (lacks_plugin ? " (" + books.plugin_trouble + ")" : "")});
  }
}

/// For a version that was never installed.
void unload(Books& books, const ServedVersion& version) {
  await([&](auto done) { books.node->retire(version.handle, done); });
}

/// Has a new version ready as many executors as the one that it takes traffic from, and at least
/// one. It unloads a version that cannot.
void warm_up(Books& books, const std::string& name, const ServedVersion& version) {
  std::optional<AppHandle> old;
  if (const std::lock_guard lock{books.mutex}; const ServedAppPtr app = books.find_app(name)) {
    if (app->current) old = app->current->handle;
  }
  std::size_t executors = 0;
  if (old) {
    const auto busy = await_value<AppActivity>([&](auto done) { books.node->inspect(*old, done); });
    executors = std::max<std::size_t>(busy.executors, 1);
  }
  const auto failure = await_value<std::string>(
      [&](auto done) { books.node->warm(version.handle, executors, done); });
  if (failure.empty()) return;
  unload(books, version);
  refuse({Refusal::Kind::invalid, "the new version's executors do not start: " + failure});
}

void on_retired(Books& books, const VersionPtr& version) {
  const std::lock_guard admin{books.admin_mutex};
  ServedApp& app = *version->app;
  if (app.is_deleted || app.storage->is_closed) return;
  StoredApp record = app.stored;
  std::erase_if(record.versions, [&](auto& one) { return one.number == version->stored.number; });
  try {
    store_record(app, record);
    remove_files(books, version->stored.number);
  } catch (const Error& error) {
    log(LogLevel::warn, std::string{"an old version's files stay for now: "} + error.what(),
        {app.name()});
  }
  const std::lock_guard lock{books.mutex};
  app.stored = std::move(record);
  std::erase(app.versions, version);
  books.versions_by_number.erase(version->stored.number);
  books.versions_by_id.erase(version->handle.id);
  settle_previous(books, version->app);  // Its last requests may have fed that one's triggers.
}

/// Enters a version, and returns a pointer whose last copy retires it. It needs the books' mutex.
VersionPtr enter(Books& books, const ServedAppPtr& app, const VersionPtr& version) {
  version->app = app;
  for (const FunctionSpec& function : version->handle.plan->spec.functions) {
    const auto known = app->functions.try_emplace(function.name, Metrics::Function{function.name});
    version->functions.push_back(&known.first->second);
    version->tallies[function.name];
  }
  app->starts.boot.add(version->handle.boot_time);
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

using UnloadedVersions = std::map<std::string, UnloadedVersion>;
using Resumable = std::vector<std::pair<LivePtr, CheckpointPtr>>;

/// The one with that number, or else one with the same files, or else null.
const ServedVersion* version_for(const std::vector<VersionPtr>& versions, std::uint64_t number,
                                 std::string_view hash = {}) {
  const ServedVersion* same_files = nullptr;
  for (const VersionPtr& version : versions) {
    if (version->stored.number == number) return version.get();
    if (version->stored.hash == hash) same_files = version.get();
  }
  return same_files;
}

/// Reads the app's running requests, each for the version that `choose` gives for its head. It
/// leaves out those for which that is null.
template <class Choose>
Resumable read_running(const ServedApp& app, Choose choose) {
  JournalReader& reader = app.storage->reader;
  Resumable found;
  for (const RequestId id : reader.running(app.slot->number)) {
    const auto head = reader.head(id);
    const ServedVersion* version = head ? choose(*head) : nullptr;
    if (version == nullptr) continue;
    auto stored = reader.request(id, [&](auto) -> AppStore& { return *version->handle.store; });
    if (!stored || !stored->body.checkpoint) throw MissingPiece{};
    auto request = std::make_shared<LiveRequest>();
    request->head = std::move(stored->head);
    request->head.deployment = version->stored.number;
    request->head.summary.version = version->stored.hash;
    request->params = std::move(stored->body.params);
    request->timeline = std::move(stored->body.timeline);
    request->puts = {stored->body.puts.begin(), stored->body.puts.end()};
    request->share = Permit{app.admitted};
    request->share.grow_to(stored->blobs.size());
    request->blobs = std::make_shared<Blobs>(std::move(stored->blobs));
    found.emplace_back(std::move(request), std::move(stored->body.checkpoint));
  }
  return found;
}

/// It needs the books' mutex.
void resume_requests(Books& books, Resumable requests) {
  // Attempts of these requests may still run for the app's last coordinator.
  const Time side_effects_from = books.cluster ? books.node->now() + limits::time_to_stop : Time{};
  for (auto& [request, checkpoint] : requests) {
    if (!books.tracker.enter(request, request->head.deployment)) break;
    books.node->resume(request->version->handle, std::move(checkpoint), side_effects_from);
  }
}

/// Puts those of `record` before its last in front of the last of `versions`. Returns those that
/// cannot be loaded.
UnloadedVersions load_older(Books& books, const StoredApp& record,
                            std::vector<VersionPtr>& versions) {
  UnloadedVersions unloaded;
  for (const StoredVersion& old : std::span{record.versions}.first(record.versions.size() - 1)) {
    try {
      versions.insert(versions.end() - 1, load(books, record.name, old));
    } catch (const Outage&) {
      throw;
    } catch (const Error& error) {
      unloaded[old.hash] = {old, error.what()};
    }
  }
  return unloaded;
}

/// Whether objects wait for a cross-request trigger that none of `versions` has.
bool has_unowned_objects(const Streams& streams, const std::vector<VersionPtr>& versions) {
  std::set<std::string> triggers;
  for (const auto& [name, stream] : streams.triggers) {
    if (!stream.image.held.empty() || !stream.log.empty()) triggers.insert(name);
  }
  for (const auto& [id, outbox_entry] : streams.outbox_entries)
    triggers.insert(outbox_entry.trigger);
  for (const VersionPtr& version : versions) {
    for (const TriggerPlan& trigger : version->handle.plan->triggers) triggers.erase(trigger.name);
  }
  return !triggers.empty();
}

bool is_needless(const UnloadedVersions::value_type& entry) {
  return entry.second.requests == 0 && !entry.second.may_hold_objects;
}

/// Leaves in `record` only the versions that are loaded or have work, and gives roles only to the
/// former.
void prune(StoredApp& record, const std::vector<VersionPtr>& loaded,
           const UnloadedVersions& unloaded) {
  std::erase_if(record.versions, [&](const StoredVersion& one) {
    const auto waiting = unloaded.find(one.hash);
    return version_for(loaded, one.number) == nullptr &&
           (waiting == unloaded.end() || waiting->second.stored.number != one.number);
  });
  for (std::uint64_t* role : {&record.rollout.previous, &record.rollout.candidate}) {
    if (version_for(loaded, *role) == nullptr) *role = 0;
  }
}

/// Tries to load a version again, and resumes its requests. If a loaded version has the same files,
/// they go on with that.
void load_again(Books& books, const ServedAppPtr& app, const StoredVersion& stored) {
  const auto with_same_files = [&] {
    return app->current && app->current->stored.hash == stored.hash ? app->current : nullptr;
  };
  std::unique_lock admin{books.admin_mutex};
  VersionPtr fresh;
  if (!with_same_files()) {
    admin.unlock();
    fresh = load(books, app->name(), stored);
    admin.lock();
  }
  const VersionPtr version = fresh ? fresh : with_same_files();
  Resumable requests;
  try {
    if (app->is_deleted || app->storage->is_closed || !app->unloaded.contains(stored.hash)) {
      throw Error{"it is no longer needed"};
    }
    if (fresh) open_collections(books, app, *fresh);
    requests = read_running(*app, [&](const RequestHead& head) {
      const std::lock_guard lock{books.mutex};
      const bool is_here = books.versions_by_number.contains(head.deployment) ||
                           books.requests.contains(head.summary.id);
      return head.summary.version == stored.hash && !is_here ? version.get() : nullptr;
    });
  } catch (const std::exception&) {
    if (fresh) unload(books, *fresh);
    throw;
  }
  {
    std::vector<VersionPtr> held;
    const std::lock_guard lock{books.mutex};
    if (fresh) {
      app->unloaded.erase(stored.hash);
      held.push_back(enter(books, app, fresh));
      adopt_record(books, app, app->stored, held);
    } else {
      app->unloaded.at(stored.hash) = {stored};
    }
    resume_requests(books, std::move(requests));
  }
  log(LogLevel::info, "the requests of the version " + stored.hash + " go on", {app->name()});
  drop_needless_versions(books, *app);
}

void try_unloaded(Books& books, const ServedAppPtr& app) {
  std::unique_lock lock{books.mutex};
  const UnloadedVersions unloaded = app->unloaded;
  lock.unlock();
  for (const auto& [hash, version] : unloaded) {
    if (books.phase != Books::Phase::serving) return;
    try {
      load_again(books, app, version.stored);
    } catch (const std::exception& error) {
      const std::lock_guard admin{books.admin_mutex};
      const std::lock_guard held{books.mutex};
      if (app->unloaded.contains(hash)) app->unloaded.at(hash).error = error.what();
    }
  }
}

/// Does that after `pause`, and then ever more rarely, until no version is left.
void keep_trying_unloaded(Books& books, const std::weak_ptr<ServedApp>& served, Duration pause) {
  const auto try_now = [&books, served, pause] {
    const ServedAppPtr app = served.lock();
    if (const std::lock_guard lock{books.mutex};
        !app || app->is_deleted || app->unloaded.empty() || books.phase != Books::Phase::serving) {
      return;
    }
    try_unloaded(books, app);
    keep_trying_unloaded(books, served, std::min(2 * pause, limits::reload_pause));
  };
  books.timers.post([&books, try_now] { books.builders.post(try_now); }, pause);
}

/// Starts an app that has no version in the node, with all that it has on disk. `current` is the
/// last version of `record`.
void start_app(Books& books, const ServedAppPtr& app, StoredApp record, const VersionPtr& current) {
  std::vector<VersionPtr> versions{current};
  UnloadedVersions unloaded;
  StoredStreams streams;
  Resumable requests;
  try {
    unloaded = load_older(books, record, versions);
    for (const VersionPtr& version : versions) open_collections(books, app, *version);
    fail_crashed_requests(books, *app);
    streams = app->storage->reader.streams(app->slot->number, [&](auto number) -> AppStore& {
      const ServedVersion* owner = version_for(versions, number);
      return *(owner != nullptr ? owner : current.get())->handle.store;
    });
    requests = read_running(*app, [&](const RequestHead& head) -> const ServedVersion* {
      if (const auto* own = version_for(versions, head.deployment, head.summary.version))
        return own;
      const auto waiting = unloaded.find(head.summary.version);
      if (waiting == unloaded.end()) return current.get();
      ++waiting->second.requests;
      return nullptr;
    });
    const bool has_unowned = has_unowned_objects(streams.streams, versions);
    for (auto& [hash, version] : unloaded) version.may_hold_objects = has_unowned;
    std::erase_if(unloaded, is_needless);
    prune(record, versions, unloaded);
    if (!std::ranges::equal(record.versions, app->stored.versions, {}, &StoredVersion::number,
                            &StoredVersion::number)) {
      store_record(*app, record, std::exchange(current->unstored_files, {}));
    }
  } catch (const std::exception&) {
    for (const VersionPtr& version : versions) unload(books, *version);
    throw;
  }
  for (const StoredVersion& old : app->stored.versions) {
    if (std::ranges::count(record.versions, old.number, &StoredVersion::number) > 0) continue;
    remove_files(books, old.number);
  }
  for (const auto& [hash, version] : unloaded) {
    log(LogLevel::error,
        "the version " + hash + " cannot be loaded, so its " +
            counted(version.requests, "request") +
            " must wait; cancel and retry moves one to the current version: " + version.error,
        {app->name()});
  }
  app->slot->streams = std::move(streams.slots);
  streams.streams.resuming = requests.size();

  // The node hears of all this before a call can reach it, or an old version can retire.
  std::vector<VersionPtr> held;
  const std::lock_guard lock{books.mutex};
  for (const VersionPtr& version : versions) held.push_back(enter(books, app, version));
  books.apps[app->name()] = app;
  books.apps_by_number[app->slot->number] = app;
  app->error.clear();
  app->unloaded = std::move(unloaded);
  adopt_record(books, app, std::move(record), held, std::move(streams.streams));
  resume_requests(books, std::move(requests));
  if (!app->unloaded.empty()) keep_trying_unloaded(books, app, std::chrono::seconds{1});
}

void switch_version(Books& books, const ServedAppPtr& app, StoredApp record,
                    const VersionPtr& next) {
  try {
    open_collections(books, app, *next);
    store_record(*app, record, std::exchange(next->unstored_files, {}));
  } catch (const Error&) {
    unload(books, *next);
    throw;
  }
  const std::lock_guard lock{books.mutex};
  adopt_record(books, app, std::move(record), {enter(books, app, next)});
}

void recover_app(Books& books, const ServedAppPtr& app) {
  try {
    start_stored(books, app, app->stored);
  } catch (const Outage&) {
    throw;
  } catch (const std::exception& error) {
    if (books.cluster && app->storage->journal.is_failing()) throw Outage{error.what()};
    log(LogLevel::error,
        "the app " + quote(app->name()) +
            " cannot be loaded, and its requests wait for a deploy or a restart: " + error.what(),
        {app->name()});
    const std::lock_guard lock{books.mutex};
    app->error = error.what();
  }
}

/// Enters the storage's apps, unloaded, and gives the numbers of their versions to `numbers`.
std::vector<ServedAppPtr> list_apps(Books& books, const AppStoragePtr& storage,
                                    std::set<std::uint64_t>& numbers) {
  std::vector<ServedAppPtr> apps;
  std::uint64_t last = storage->last_deployment;
  for (const AppNumber app : storage->reader.deleted_apps()) {
    last = std::max(last, static_cast<std::uint64_t>(app));
  }
  for (StoredApp& record : storage->reader.apps()) {
    for (const StoredVersion& version : record.versions) numbers.insert(version.number);
    if (const auto& undone = record.rollout.last_rollback) {
      last = std::max(last, undone->version.number);
    }
    const auto& app = apps.emplace_back(std::make_shared<ServedApp>(storage, std::move(record)));
    app->late_size = storage->reader.late_size(app->slot->number);
    const std::lock_guard lock{books.mutex};
    books.apps[app->name()] = app;
    books.apps_by_number[app->slot->number] = app;
  }
  storage->last_deployment = numbers.empty() ? last : std::max(last, *numbers.rbegin());
  return apps;
}

/// Waits until this node serves that name, which it claims if nobody has.
AppStoragePtr await_claim(Books& books, const std::string& name) {
  for (const Duration deadline = uptime() + limits::claim_time;;) {
    std::unique_lock lock{books.mutex};
    AppStoragePtr storage = books.find_storage(name);
    lock.unlock();
    if (storage && storage->is_sure()) return storage;
    if (books.phase >= Books::Phase::drained) refuse(server_is_stopping());
    if (uptime() >= deadline) {
      refuse({Refusal::Kind::unavailable, "this node has not got the app " + quote(name) + " in " +
                                              format_duration(limits::claim_time) + "; try again"});
    }
    books.cluster->want(name);
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }
}

/// Gateways learn of routes from etcd. If that is away, they do so later.
void await_publication(Books& books, const std::string& name, const ServedVersion& version) {
  for (const Duration deadline = uptime() + limits::publication_time;
       books.cluster != nullptr && uptime() < deadline &&
       !books.cluster->shows(name, version.routes->claims());) {
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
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

/// If that version takes traffic already, this gives it its share and describes the app. The
/// current one gets its deleted triggers back.
std::optional<AppSummary> deploy_again(Books& books, const std::string& name,
                                       const std::string& hash, const RolloutOptions& options) {
  const std::lock_guard admin{books.admin_mutex};
  const ServedAppPtr app = app_named(books, name);
  if (!app || !app->current) return std::nullopt;
  const bool is_candidate = app->candidate && app->candidate->stored.hash == hash;
  if (!is_candidate && app->current->stored.hash != hash) return std::nullopt;
  if (!app->storage->is_sure()) refuse(app_has_moved(name));
  if (is_candidate) {
    promote(books, app, options);
    return summary_of(books, *app);
  }
  if (app->candidate && options.percent == 100) roll_back(books, app, {});
  if (Controls controls = app->stored.controls; !controls.deleted_triggers.empty()) {
    controls.deleted_triggers.clear();
    set_controls(books, *app, std::move(controls));
  }
  return summary_of(books, *app);
}

AppSummary put_in_service(Books& books, const AppStoragePtr& storage, const std::string& name,
                          const VersionPtr& version, RolloutOptions options) {
  const std::lock_guard admin{books.admin_mutex};
  try {
    if (storage->is_closed) refuse(app_has_moved(name));
    check_claims(books, name, *version);
  } catch (const std::exception&) {
    unload(books, *version);
    throw;
  }
  ServedAppPtr app = app_named(books, name);
  if (!app)
    app = std::make_shared<ServedApp>(storage, StoredApp{AppNumber{version->stored.number}, name});
  version->stored.deployed_at = books.node->now();
  StoredApp record = app->stored;
  record.versions.push_back(version->stored);
  if (!app->current) options.percent = 100;  // Nothing could take the rest.
  if (!app->stored.versions.empty()) {
    const std::lock_guard lock{books.mutex};
    give_traffic(record, version->stored.number, options, *app, version->stored.deployed_at);
  }
  (app->current ? switch_version : start_app)(books, app, std::move(record), version);
  const std::string share = " to " + std::to_string(options.percent) + "% of the traffic";
  log(LogLevel::info,
      "deployed the version " + version->stored.hash + (options.percent < 100 ? share : ""),
      {name});
  return summary_of(books, *app);
}

}  // namespace

void recover_apps(Books& books) {
  std::set<std::uint64_t> numbers;
  const std::vector<ServedAppPtr> apps = list_apps(books, books.only_storage, numbers);
  VersionFolder::keep_only(books.options.node.data_folder, numbers);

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

void take_over_app(Books& books, const AppStoragePtr& storage) {
  // Nobody else changes the app before its holding vouches for it.
  std::set<std::uint64_t> numbers;
  for (const ServedAppPtr& app : list_apps(books, storage, numbers)) recover_app(books, app);
}

void store_record(const ServedApp& app, const StoredApp& record, std::vector<ObjectPtr> new_files) {
  app.storage->journal.store({.app = app.slot,
                              .app_record = std::make_unique<StoredApp>(record),
                              .new_files = std::move(new_files)});
}

void start_stored(Books& books, const ServedAppPtr& app, StoredApp record) {
  const VersionPtr current = load(books, app->name(), record.versions.back());
  start_app(books, app, std::move(record), current);
}

AppSummary deploy_files(Books& books, const std::string& name, std::vector<ObjectPtr> files,
                        RolloutOptions options) {
  options.watch = options.watch.value_or(limits::watch_time);
  const std::string hash = check_upload(files);
  const AppStoragePtr storage = books.cluster ? await_claim(books, name) : books.only_storage;
  if (auto same = deploy_again(books, name, hash, options)) return std::move(*same);
  const StoredVersion stored{++storage->last_deployment, hash};
  try {
    std::shared_ptr<void> cached;
    if (books.code) {
      cached = books.code->add({name, stored.number, hash}, files);
    } else {
      folder_of(books, stored.number).write(std::exchange(files, {}));
    }
    const VersionPtr version = load(books, name, stored);
    version->unstored_files = std::move(files);
    warm_up(books, name, *version);
    AppSummary summary = put_in_service(books, storage, name, version, options);
    if (!summary.unloaded.empty()) {
      books.builders.post([&books, app = version->app] { try_unloaded(books, app); });
    }
    await_publication(books, name, *version);
    return summary;
  } catch (const std::exception&) {
    remove_files(books, stored.number);
    refuse(unless_moved(*storage, current_refusal()));
  }
}

void set_controls(Books& books, ServedApp& app, Controls controls) {
  StoredApp record = app.stored;
  record.controls = std::move(controls);
  store_record(app, record);
  const std::lock_guard lock{books.mutex};
  app.stored = std::move(record);
  apply_controls(books, app);
}

void drop_needless_versions(Books& books, ServedApp& app) {
  StoredApp record = app.stored;
  std::vector<std::uint64_t> dropped;
  for (const auto& entry : app.unloaded) {
    if (is_needless(entry)) dropped.push_back(entry.second.stored.number);
  }
  if (dropped.empty()) return;
  std::erase_if(record.versions,
                [&](const auto& one) { return std::ranges::count(dropped, one.number) > 0; });
  store_record(app, record);
  for (const std::uint64_t number : dropped) remove_files(books, number);
  const std::lock_guard lock{books.mutex};
  app.stored = std::move(record);
  std::erase_if(app.unloaded, is_needless);
  if (books.cluster != nullptr) books.cluster->on_change();
}

void remove_app(Books& books, ServedApp& app) {
  app.storage->journal.store({.app = app.slot, .deletes_app = true});
  {
    const std::lock_guard lock{books.mutex};
    unlist_app(books, app);
  }
  await([&](auto done) { books.node->remove(app.name(), done); });
  for (const StoredVersion& version : app.stored.versions) remove_files(books, version.number);
  log(LogLevel::info, "deleted the app", {app.name()});

  const std::lock_guard lock{books.mutex};
  forget_versions(books, app);
  if (books.cluster != nullptr) books.cluster->on_change();
}

void unlist_app(Books& books, ServedApp& app) {
  app.is_deleted = true;
  publish_claims(books, app);
  books.apps.erase(app.name());
  books.apps_by_number.erase(app.slot->number);
  for (const LivePtr& ended : std::exchange(app.recent, {})) {
    const auto listed = books.requests.find(ended->head.summary.id);
    if (listed != books.requests.end() && listed->second == ended) books.requests.erase(listed);
  }
}

void forget_versions(Books& books, ServedApp& app) {
  for (const VersionPtr& version : std::exchange(app.versions, {})) {
    books.versions_by_number.erase(version->stored.number);
    books.versions_by_id.erase(version->handle.id);
  }
  app.end_roles();
  close_collections(app);
}

}  // namespace sakia::impl
