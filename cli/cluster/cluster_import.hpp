#pragma once

#include "buckets/journal/copy/content_sink.hpp"
#include "buckets/journal/postgres/postgres_database.hpp"
#include "net/etcd/membership.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace sakia::impl {

/// Where a cluster keeps its state.
struct ClusterStores {
  MembershipSettings etcd;
  PostgresSettings postgres;
  std::filesystem::path scratch_folder;  ///< For what is too large for memory on its way there.
};

/// Fills the stores of a stopped cluster, for a migration or a restore. From `begin` until `finish`
/// nodes refuse to start, and the same command can start over. Calls block, and throw `Error`.
class ClusterImport {
 public:
  using Read = std::function<void(ContentSink&)>;

  /// Whether one has finished there.
  static bool has_finished(const ClusterStores& stores);

  /// It changes nothing. Throws if a node is alive, or another command has not finished.
  ClusterImport(const ClusterStores& stores, std::string command);

  [[nodiscard]] const PostgresDatabase& database() const { return database_; }
  [[nodiscard]] etcd::Client& etcd() { return etcd_; }
  [[nodiscard]] Spool& spool() { return spool_; }
  /// As it was at first.
  [[nodiscard]] const ClusterView& view() const { return view_; }
  /// Those of the stores in PostgreSQL at first, by app.
  [[nodiscard]] const std::map<std::string, std::uint64_t>& epochs() const { return epochs_; }
  /// Whether the same command has begun before, and has not finished.
  [[nodiscard]] bool is_unfinished() const { return is_unfinished_; }
  [[nodiscard]] bool is_empty(const std::string& app) const;

  /// Erases all that the cluster has in PostgreSQL. Throws if that is no longer as it was at first.
  void begin();
  /// Stores what `read` gives, reads it back, and returns its size. No epoch may go down.
  std::uint64_t copy(const std::string& app, std::uint64_t epoch, const Read& read);
  /// Enters the app in etcd with the versions that its store has, if it is deployed. `record` is a
  /// former one of etcd's, or empty. The app's coordinator adds what is missing.
  void list_app(const std::string& app, const std::string& record, std::uint32_t salt = 0);
  /// Stores `cluster_records`, and lets nodes start.
  void finish(const Read& read_records);

 private:
  void refuse_if_changed() const;
  std::uint64_t fill(PostgresStore& store, const std::string& app, const Read& read);

  const MembershipSettings membership_;
  const std::string command_;
  const ClusterView view_;
  const PostgresDatabase database_;
  etcd::Client etcd_;
  Spool spool_;
  std::map<std::string, std::uint64_t> epochs_;
  bool is_unfinished_ = false;
  /// Of `cluster_records`. A second command that runs at once fences it, so only one can finish.
  std::unique_ptr<PostgresStore> cluster_writer_;
};

}  // namespace sakia::impl
