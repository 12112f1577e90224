#include "server/books.hpp"

#include "core/folder_lock.hpp"
#include "core/log.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "executor/build/compiler.hpp"
#include "server/collections.hpp"
#include "server/limits.hpp"
#include "server/resumed_clock.hpp"
#include "triggers/plugin.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using Kind = Refusal::Kind;

ServiceOptions with_private_folder(ServiceOptions options) {
  fs::path& folder = options.node.data_folder;
  make_data_folder(folder);
  folder = fs::canonical(folder);
  return options;
}

ServiceOptions checked(ServiceOptions options, bool is_alone) {
  if (options.retention <= Duration{} || options.default_timeout <= Duration{}) {
    throw UsageError{"the retention and the default timeout must be longer than zero"};
  }
  if (options.app_requests == 0 || options.app_input_bytes == 0) {
    throw UsageError{"an app's limits on requests and input bytes must be above zero"};
  }
  fs::path& folder = options.node.data_folder;
  if (folder.empty()) folder = default_data_folder();
  if (!is_alone) return with_private_folder(std::move(options));
  open_sqlite_store(folder);  // Makes the folder, or says what is wrong with it.
  folder = fs::canonical(folder);
  std::error_code of_another_user;
  fs::permissions(folder / "objects.sqlite", fs::perms::others_all, fs::perm_options::remove,
                  of_another_user);
  return options;
}

/// None while it runs or is kept.
std::optional<Time> expiry_of(const Books& books, const RequestSummary& request) {
  if (!request.ended_at || request.kept_size > 0) return std::nullopt;
  return books.clock.expiry(*request.ended_at, books.options.retention);
}

std::shared_ptr<AppStore> make_scratch(const fs::path& folder) {
  return std::make_shared<AppStore>(
      StoreBudget{limits::scratch_size, NodeOptions{}.spill_quota, folder});
}

}  // namespace

ServedApp::ServedApp(AppStoragePtr its_storage, StoredApp record)
    : storage{std::move(its_storage)},
      slot{std::make_shared<AppSlot>(AppSlot{record.number, record.name, !storage->app.empty()})},
      stored{std::move(record)} {}

AppSummary ServedApp::summary() const {
  const StoredRollout& rollout = stored.rollout;
  const auto describe = [this](std::uint64_t number, const VersionPtr& loaded) {
    std::optional<AppSummary::Version> version;
    const auto found = std::ranges::find(stored.versions, number, &StoredVersion::number);
    if (found != stored.versions.end()) {
      version = {found->hash, loaded ? loaded->service : "", found->deployed_at};
    }
    return version;
  };
  AppSummary summary{.name = name(),
                     .version = stored.versions.back().hash,
                     .service = current ? current->service : "",
                     .deployed_at = stored.versions.back().deployed_at,
                     .is_paused = stored.controls.is_paused,
                     .entry = current ? current->handle.plan->spec.entry : "",
                     .active_requests = active_requests,
                     .error = error,
                     .candidate = describe(rollout.candidate, candidate),
                     .percent = rollout.percent,
                     .previous = describe(rollout.previous, previous),
                     .watched_until = rollout.watched_until};
  if (const auto& last = rollout.last_rollback) {
    summary.last_rollback = {last->version.hash, last->at, last->reason};
  }
  summary.collections = collections_of(*this);
  for (const auto& [hash, version] : unloaded) {
    summary.unloaded.push_back({hash, version.requests, version.error});
  }
  summary.watermarks = live_watermarks();
  return summary;
}

std::vector<Watermark> ServedApp::live_watermarks() const {
  std::vector<Watermark> live;
  if (watermarks.empty()) return live;
  std::set<std::string_view> names;
  for (const VersionPtr& version : versions) {
    if (version == previous && version->active_requests == 0) continue;
    for (const TriggerPlan& trigger : version->handle.plan->triggers) {
      const auto found = watermarks.find(trigger.name);
      if (trigger.type.in_request_order && found != watermarks.end() &&
          names.insert(trigger.name).second) {
        live.push_back(found->second);
      }
    }
  }
  return live;
}

void ServedApp::end_roles() {
  for (VersionPtr* role : {&current, &candidate, &previous}) role->reset();
  watch.reset();
}

Books::Books(ServiceOptions given, Ownership* ownership)
    : cluster{ownership},
      options{checked(std::move(given), cluster == nullptr)},
      folder_lock{lock_data_folder(options.node.data_folder)},
      scratch{make_scratch(options.node.data_folder)},
      clock{cluster != nullptr ? ServerClock{options.node.clock}
                               : resume_clock(options.node.data_folder, *scratch)} {
  set_server_clock(clock.clock());
  if (cluster != nullptr) {
    code.emplace(options.node.data_folder, triggers, options.node.sandbox.get(), *scratch,
                 *cluster);
  } else {
    const auto open = [this] { return open_sqlite_store(options.node.data_folder); };
    storages[{}] = only_storage =
        std::make_shared<AppStorage>("", open, open(), options.retention, clock);
  }
  if (!options.plugins.empty()) {
    crashes.emplace(options.node.data_folder / "plugin-calls", options.plugins);
  }
  for (const fs::path& plugin : options.plugins) {
    try {
      triggers.add(read_plugin(plugin, compile_plugin));
    } catch (const PluginCrashed& error) {
      plugin_trouble = error.what();
      log(LogLevel::error, "going on without a plug-in: " + plugin_trouble);
    }
  }
  NodeOptions own = options.node;
  own.clock = clock.clock();
  own.recorder = &tracker;
  own.most_firings = options.app_requests;
  own.on_span = [this](const Span& span) { tracker.on_span(span); };
  own.on_start = std::bind_front(&Tracker::on_start, &tracker);
  node.emplace(std::move(own));
}

Books::~Books() {
  phase = Phase::stopping;
  tracker.release_all();
  for (Workers* workers : {&builders, &admin, &timers, &readers}) workers->stop();
  {
    const std::lock_guard lock{mutex};
    phase = Phase::stopped;
  }
  if (only_storage) only_storage->journal.stop();
  tracker.release_all();
  node.reset();
  for (const auto& [name, app] : apps) {
    app->versions.clear();
    app->end_roles();
  }
}

ServedAppPtr Books::find_app(std::string_view name) const {
  const auto found = apps.find(name);
  return found == apps.end() ? nullptr : found->second;
}

LivePtr Books::find_request(RequestId id) const {
  const auto found = requests.find(id);
  if (found == requests.end()) return nullptr;
  const auto expiry = expiry_of(*this, found->second->head.summary);
  return expiry && *expiry <= node->now() ? nullptr : found->second;
}

std::optional<RequestSummary> Books::summary_of(const RequestHead& head) const {
  const auto app = apps_by_number.find(head.app);
  if (app == apps_by_number.end()) return std::nullopt;
  RequestSummary summary = head.summary;
  summary.app = app->second->name();
  summary.expires_at = expiry_of(*this, summary);
  if (summary.expires_at && *summary.expires_at <= node->now()) return std::nullopt;
  return summary;
}

std::optional<Refusal> Books::misdirection(std::string_view app) const {
  if (cluster == nullptr) return std::nullopt;
  const auto is_unknown = [this](const std::string& name) {
    return cluster->would_own(name) && !cluster->is_deployed(name);
  };
  const AppStoragePtr storage = find_storage(app);
  if (storage ? storage->is_sure() : is_unknown(std::string{app})) return std::nullopt;
  return app_has_moved(app);
}

Answer<AppStoragePtr> Books::storage_of(RequestId id) const {
  if (cluster == nullptr) return only_storage;
  if (const auto found = storages.find(tag_of(id)); found != storages.end()) {
    if (found->second->is_sure()) return found->second;
    return app_has_moved(found->second->app);
  }
  const auto app = cluster->app_of(id);
  return app ? app_has_moved(*app) : unknown_request(id);
}

AppStoragePtr Books::find_storage(std::string_view app) const {
  const auto found = storages.find(tag_of(app));
  return found != storages.end() && found->second->app == app ? found->second : nullptr;
}

Refusal Books::unknown_request(RequestId id) const {
  return {Kind::not_found, "there is no request " + to_string(id) + "; durable ones are kept for " +
                               format_duration(options.retention) +
                               " after their end, and others briefly"};
}

std::optional<Refusal> journal_refusal(const Journal& journal) {
  if (journal.is_failing()) {
    return Refusal{Kind::unavailable, "nothing can be stored now: " + journal.unhealthy_reason()};
  }
  if (journal.backlog() < limits::journal_backlog) return std::nullopt;
  return Refusal{Kind::overloaded, "overloaded: " + format_size(limits::journal_backlog) +
                                       " of records wait for the disk, which is the limit"};
}

Refusal no_such_app(std::string_view name) {
  return {Kind::not_found, "there is no app " + quote(name) + "; deploy it first"};
}

Refusal not_loaded(const ServedApp& app) {
  return {Kind::unavailable,
          "the app " + quote(app.name()) +
              " could not be loaded; deploy it again or delete it: " + app.error,
          true};
}

std::optional<Refusal> if_not_loaded(Books& books, const std::string& app) {
  const std::lock_guard lock{books.mutex};
  const auto found = books.apps.find(app);
  if (found == books.apps.end() || found->second->current) return std::nullopt;
  return not_loaded(*found->second);
}

Refusal key_mismatch(std::string_view key) {
  return {Kind::mismatch,
          "the idempotency key " + quote(key) +
              " came before with another body, target, delay or parameters; use a new key"};
}

Refusal server_is_stopping() { return {Kind::unavailable, "the server is stopping"}; }

Refusal app_has_moved(std::string_view name) {
  return {Kind::moved, "this node does not coordinate the app " + quote(name) + " now"};
}

Refusal unless_moved(const AppStorage& storage, Refusal refusal) {
  const bool is_in_doubt = refusal.kind == Kind::unavailable || refusal.kind == Kind::not_found;
  return is_in_doubt && !storage.is_sure() ? app_has_moved(storage.app) : std::move(refusal);
}

Refusal current_refusal() {
  try {
    throw;
  } catch (const Refused& refused) {
    return refused.refusal();
  } catch (const UsageError& error) {
    return {Kind::invalid, error.what()};
  } catch (const Error& error) {
    return {Kind::unavailable, error.what()};
  } catch (const fs::filesystem_error& error) {
    return {Kind::unavailable, error.what()};
  } catch (const std::exception& error) {
    return {Kind::internal, error.what()};
  }
}

}  // namespace sakia::impl
