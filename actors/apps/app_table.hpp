#pragma once

#include "actors/apps/served_app.hpp"
#include "actors/apps/service_context.hpp"
#include "core/route_claims.hpp"

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

namespace sakia::impl {

/// The apps that this node coordinates, with their loaded versions, their storage and their routes.
class AppTable {
 public:
  explicit AppTable(const ServiceContext& context);
  /// For a further shard of a server, which shares the storage of its first.
  AppTable(const ServiceContext& context, const AppTable& home, std::uint32_t shard);
  AppTable(const AppTable&) = delete;
  ~AppTable();

  [[nodiscard]] std::uint32_t shard() const { return shard_; }

  // Each `find` gives null if there is none.

  [[nodiscard]] const auto& all() const { return apps_; }
  [[nodiscard]] ServedAppPtr find(std::string_view name) const;
  [[nodiscard]] ServedAppPtr find(AppNumber number) const;
  /// Throws `Refused` unless the app is here and this node can answer for it.
  [[nodiscard]] ServedAppPtr get(std::string_view name) const;
  /// Set if this node cannot answer for that app now, not even that there is none. A follower
  /// cannot.
  [[nodiscard]] std::optional<Refusal> misdirection(std::string_view app) const;
  /// For a request that runs by the store and is not in memory. Set if its app could not be loaded,
  /// or if it is with a follower or on its way from one.
  [[nodiscard]] std::optional<Refusal> why_not_in_memory(const RequestSummary& request) const;
  void add(const ServedAppPtr& app);
  /// Marks the app as deleted. Its versions stay until `remove_versions`.
  void remove(ServedApp& app);

  /// These are not pins.
  [[nodiscard]] VersionPtr find_version(std::uint64_t number) const;
  [[nodiscard]] ServedVersion* find_version(AppId id) const;
  void add_version(const ServedAppPtr& app, const VersionPtr& version);
  void remove_version(const VersionPtr& version);
  /// Once the node has no version of the app.
  void remove_versions(ServedApp& app);

  [[nodiscard]] const auto& storages() const { return storages_; }
  /// Where that app is stored. In a cluster it is null unless the app is claimed here.
  [[nodiscard]] AppStoragePtr find_storage(std::string_view app) const;
  /// As `AppStorage::may_be_elsewhere`. False if its app is not here.
  [[nodiscard]] bool may_be_elsewhere(RequestId id) const;
  /// Whether this node follows that request's app.
  [[nodiscard]] bool follows_app_of(RequestId id) const;
  /// Where that request would be stored. If this node cannot answer for it, `reply` hears why, and
  /// the result is null.
  template <class T>
  [[nodiscard]] AppStoragePtr storage_or_refuse(RequestId id, const Reply<T>& reply) const {
    Answer<AppStoragePtr> found = storage_of(id);
    if (auto* storage = std::get_if<AppStoragePtr>(&found)) return std::move(*storage);
    reply(std::get<Refusal>(std::move(found)));
    return nullptr;
  }
  /// Why a request that is neither in memory nor on disk cannot be found.
  [[nodiscard]] Refusal unknown_request(RequestId id) const;
  void add_storage(const AppStoragePtr& storage) { storages_[storage->app] = storage; }
  /// Gives this shard's storage for that of the first. It stays for as long as the claim, since its
  /// numbers must not be given out again.
  AppStoragePtr share_storage(const AppStorage& first);
  void remove_storage(const AppStorage& storage);
  /// Of all journals since the start.
  [[nodiscard]] JournalMetrics journal_metrics() const;

  /// The app that claims that request at the edge.
  [[nodiscard]] std::optional<std::string> app_at(const std::string& host, std::string_view method,
                                                  const PathSegments& path) const;
  /// Throws `Refused` if the version's routes clash with another app's.
  void check_claims(const std::string& app, const ServedVersion& version) const;
  /// After a change of the versions that take the app's traffic.
  void publish_claims(const ServedApp& app);

 private:
  [[nodiscard]] Answer<AppStoragePtr> storage_of(RequestId id) const;
  /// Null outside a cluster.
  [[nodiscard]] AppStoragePtr claimed_storage_of(RequestId id) const;

  const ServiceContext& context_;
  const std::uint32_t shard_ = 0;
  std::map<std::string, ServedAppPtr, std::less<>> apps_;
  std::map<AppNumber, ServedAppPtr> apps_by_number_;
  std::map<std::uint64_t, VersionPtr> versions_by_number_;
  std::unordered_map<AppId, VersionPtr> versions_by_id_;
  /// By their apps. A server alone has one.
  std::map<std::string, AppStoragePtr, std::less<>> storages_;
  JournalMetrics closed_journals_;
  ClaimTable claims_;
};

}  // namespace sakia::impl
