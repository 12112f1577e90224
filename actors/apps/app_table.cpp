#include "actors/apps/app_table.hpp"

#include "actors/divisible.hpp"
#include "buckets/collections/collection_catalog.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

namespace sakia::impl {
namespace {

template <class Map, class Key>
typename Map::mapped_type value_or_null(const Map& map, const Key& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : found->second;
}

}  // namespace

AppTable::AppTable(const ServiceContext& context) : context_{context} {
  if (context.cluster != nullptr) return;
  const ServiceOptions& options = context.options;
  const auto open = [&options] { return open_sqlite_store(options.node.data_folder); };
  storages_[{}] = std::make_shared<AppStorage>("", new_partition(""), open, open(),
                                               options.retention, context.clock);
}

AppTable::AppTable(const ServiceContext& context, const AppTable& home, std::uint32_t shard)
    : context_{context}, shard_{shard} {
  if (context.cluster != nullptr) return;
  storages_[{}] = std::make_shared<AppStorage>(*home.storages_.at({}), shard);
}

AppTable::~AppTable() {
  // An app and its versions own each other.
  for (const auto& [name, app] : apps_) remove_versions(*app);
}

ServedAppPtr AppTable::find(std::string_view name) const { return value_or_null(apps_, name); }

ServedAppPtr AppTable::find(AppNumber number) const {
  return value_or_null(apps_by_number_, number);
}

ServedAppPtr AppTable::get(std::string_view name) const {
  if (const auto refusal = misdirection(name)) refuse(*refusal);
  ServedAppPtr app = find(name);
  if (!app) refuse(no_such_app(name));
  return app;
}

std::optional<Refusal> AppTable::misdirection(std::string_view app) const {
  const Ownership* cluster = context_.cluster;
  const auto is_unknown = [cluster](const std::string& name) {
    return cluster->would_own(name) && !cluster->is_deployed(name);
  };
  const AppStoragePtr storage = find_storage(app);
  if (storage ? storage->is_sure() && !storage->is_follower : is_unknown(std::string{app}))
    return std::nullopt;
  if (std::string why = storage ? "" : cluster->stop_reason(std::string{app}); !why.empty()) {
    return Refusal{Refusal::Kind::unavailable, std::move(why)};
  }
  return app_has_moved(app);
}

std::optional<Refusal> AppTable::why_not_in_memory(const RequestSummary& request) const {
  const ServedAppPtr app = find(request.app);
  if (!app) return std::nullopt;
  if (app->storage->may_be_elsewhere(request.id)) return app_has_moved(request.app);
  if (!app->current) return app->not_loaded();
  // It may have been adopted since it was read.
  const bool may_come = context_.cluster != nullptr && !app->unloaded.contains(request.version) &&
                        partition_of(request.id) != app->storage->partition();
  return may_come ? std::optional{app_has_moved(request.app)} : std::nullopt;
}

void AppTable::add(const ServedAppPtr& app) {
  apps_[app->name()] = app;
  apps_by_number_[app->slot->number] = app;
}

void AppTable::remove(ServedApp& app) {
  app.is_deleted = true;
  publish_claims(app);
  apps_.erase(app.name());
  apps_by_number_.erase(app.slot->number);
}

VersionPtr AppTable::find_version(std::uint64_t number) const {
  return value_or_null(versions_by_number_, number);
}

ServedVersion* AppTable::find_version(AppId id) const {
  const auto found = versions_by_id_.find(id);
  return found == versions_by_id_.end() ? nullptr : found->second.get();
}

void AppTable::add_version(const ServedAppPtr& app, const VersionPtr& version) {
  version->app = app;
  const Plan& plan = *version->handle.plan;
  if (has_serial(plan)) {
    version->serial_use = is_divisible_by_group(plan) ? SerialUse::by_group : SerialUse::anywhere;
  }
  version->may_span_shards = may_span_served_shards(version->handle, context_.cluster != nullptr);
  version->may_span_nodes = has_independent_requests(without_divided_groups(plan));
  for (const FunctionSpec& function : version->handle.plan->spec.functions) {
    const auto known = app->functions.try_emplace(function.name, Metrics::Function{function.name});
    version->functions.push_back(&known.first->second);
    app->rollout.add_entry(version->stored.number, function.name);
  }
  if (!app->follower) app->starts.boot.add(version->handle.boot_time);
  app->versions.push_back(version);
  versions_by_number_[version->stored.number] = version;
  versions_by_id_[version->handle.id] = version;
}

void AppTable::remove_version(const VersionPtr& version) {
  std::erase(version->app->versions, version);
  *version->app->waiting_objects -= std::exchange(version->waiting_objects, 0);
  versions_by_number_.erase(version->stored.number);
  versions_by_id_.erase(version->handle.id);
}

void AppTable::remove_versions(ServedApp& app) {
  for (const VersionPtr& version : std::exchange(app.versions, {})) remove_version(version);
  app.current = app.candidate = app.previous = nullptr;
  app.inherited.clear();
  app.rollout.unload();
  if (const auto catalog = std::exchange(app.catalog, {})) catalog->lock = {};
}

AppStoragePtr AppTable::find_storage(std::string_view app) const {
  if (context_.cluster == nullptr) return storages_.begin()->second;
  return value_or_null(storages_, app);
}

AppStoragePtr AppTable::share_storage(const AppStorage& first) {
  AppStoragePtr& own = storages_[first.app];
  if (!own) own = std::make_shared<AppStorage>(first, shard_);
  return own;
}

Answer<AppStoragePtr> AppTable::storage_of(RequestId id) const {
  if (context_.cluster == nullptr) return storages_.begin()->second;
  const auto app = context_.cluster->app_of(id);
  if (!app) return unknown_request(id);
  if (AppStoragePtr found = find_storage(*app); found && found->is_sure()) return found;
  return app_has_moved(*app);
}

AppStoragePtr AppTable::claimed_storage_of(RequestId id) const {
  const auto app = context_.cluster != nullptr ? context_.cluster->app_of(id) : std::nullopt;
  return app ? find_storage(*app) : nullptr;
}

bool AppTable::may_be_elsewhere(RequestId id) const {
  const AppStoragePtr storage = claimed_storage_of(id);
  return storage && storage->may_be_elsewhere(id);
}

bool AppTable::follows_app_of(RequestId id) const {
  const AppStoragePtr storage = claimed_storage_of(id);
  return storage && storage->is_follower;
}

Refusal AppTable::unknown_request(RequestId id) const {
  return {Refusal::Kind::not_found,
          "there is no request " + to_string(id) + "; durable ones are kept for " +
              format_duration(context_.options.retention) + " after their end, and others briefly"};
}

void AppTable::remove_storage(const AppStorage& storage) {
  closed_journals_ += storage.journal.metrics();
  storages_.erase(storage.app);
}

JournalMetrics AppTable::journal_metrics() const {
  JournalMetrics all = closed_journals_;
  for (const auto& [name, storage] : storages_) all += storage->journal.metrics();
  return all;
}

std::optional<std::string> AppTable::app_at(const std::string& host, std::string_view method,
                                            const PathSegments& path) const {
  const std::string* name = claims_.find(host, method, path);
  return name == nullptr ? std::nullopt : std::optional{*name};
}

void AppTable::check_claims(const std::string& app, const ServedVersion& version) const {
  const RouteClaims& claims = version.routes->claims();
  std::string conflict = claims_.conflict(app, claims);
  if (conflict.empty() && context_.cluster != nullptr) {
    conflict = context_.cluster->conflict(app, claims);
  }
  if (!conflict.empty()) refuse({Refusal::Kind::conflict, conflict});
}

void AppTable::publish_claims(const ServedApp& app) {
  claims_.set(app.name(), app.is_deleted ? RouteClaims{} : app.claims());
  if (context_.cluster != nullptr && !app.follower) context_.cluster->on_change();
}

}  // namespace sakia::impl
