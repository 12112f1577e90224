#pragma once

#include "buckets/journal/copy/content_sink.hpp"
#include "buckets/journal/copy/restored_requests.hpp"
#include "buckets/journal/stored.hpp"
#include "buckets/stored_secrets.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace sakia::impl {

/// Divides a backup, which has all apps in one database as a server does, into the stores of a
/// cluster. It goes by keys, and decodes only records whose keys lead to no app. Calls block, and
/// throw `Error`.
class UnpackedBackup {
 public:
  explicit UnpackedBackup(std::filesystem::path folder);

  /// The deployed ones, by name.
  [[nodiscard]] const std::map<std::string, StoredApp>& apps() const { return apps_; }
  /// Also those of apps that are not deployed, but have collections or objects from `sakia run`.
  [[nodiscard]] std::set<std::string> names() const;
  void read(const std::string& name, Spool& spool, ContentSink& to) const;

  /// No version or app that it mentions has a higher number.
  [[nodiscard]] std::uint64_t highest_number() const;
  /// For each app, one that gives it a tag of its own in a cluster.
  [[nodiscard]] std::map<std::string, std::uint32_t> salts() const;
  [[nodiscard]] RestoredRequests requests() const;
  [[nodiscard]] SealedSecrets secrets() const { return read_secrets(*store_); }
  /// An encoded `ClockAnchor`.
  [[nodiscard]] std::optional<std::string> clock() const;
  /// The apps' records in etcd, by name. A server's backup has none.
  [[nodiscard]] std::map<std::string, std::string> listed_apps() const;

 private:
  struct StoredCall {
    std::string key;
    RequestId parent;
  };

  /// Gives `visit` the first key in `range`. It returns the key from which to look for the next.
  void skim(DurableStore::Space space, DurableStore::Range range,
            const std::function<std::string(const std::string&)>& visit) const;
  void refuse_unknown_keys() const;
  void find_detached_calls();
  [[nodiscard]] std::span<const StoredCall> detached_calls_of(const std::string& app) const;
  void visit_requests(AppNumber app, const std::function<void(RequestId)>& visit) const;
  void read_deployed(const StoredApp& app, ContentSink& to) const;
  void read_files(std::uint64_t version, ContentSink& to) const;

  const std::filesystem::path folder_;
  const std::unique_ptr<DurableStore> store_;
  std::map<std::string, StoredApp> apps_;
  std::map<std::string, std::vector<StoredCall>> detached_calls_;  ///< By the app that gets them.
};

}  // namespace sakia::impl
