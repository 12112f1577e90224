#pragma once

#include "buckets/journal/postgres/postgres_store.hpp"
#include "buckets/journal/postgres/settings.hpp"
#include "core/ids.hpp"

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

namespace postgres {
class ConnectionSource;
}
enum class AppNumber : std::uint64_t;

/// What one cluster has in PostgreSQL 15 or later. It connects at the first call, and makes the
/// schema if need be. Its stores share its pool of connections, and may outlive it. Calls block,
/// and throw `PostgresUnavailable`, `PostgresUnsafe` or another `Error`. Thread-safe.
class PostgresDatabase {
 public:
  /// A store that a writer has opened. It stays after its app is deleted, with no app's record.
  struct Store {
    std::string app;
    std::uint64_t epoch = 0;  ///< Of its latest home.
  };

  /// Throws `UsageError` for a bad connection string.
  PostgresDatabase(const PostgresSettings& settings, std::string cluster);

  /// Opens the store for the app's home. Earlier homes are fenced, those of the same epoch too, and
  /// their open transactions are ended; partitions stay open. All that the store then holds is as
  /// safe as an acknowledged batch. Throws `Fenced` if it was opened with a higher epoch, and
  /// `LostWrites`.
  [[nodiscard]] std::unique_ptr<PostgresStore> open_writer(const std::string& app,
                                                           std::uint64_t epoch) const;
  /// It does not block. Its `write` throws `UsageError`.
  [[nodiscard]] std::unique_ptr<PostgresStore> open_reader(const std::string& app) const;

  /// Registers a follower's partition, and opens its writer on the app's rows. Throws `LostWrites`,
  /// and `Fenced` if the app is not deployed under that `number` or the partition is not new. After
  /// another error it may be registered: close it, and draw a new one.
  [[nodiscard]] std::unique_ptr<PostgresStore> open_partition(const std::string& app,
                                                              AppNumber number,
                                                              PartitionId partition) const;
  /// Fences its writer for good, ends its open transaction, and unregisters it. All that it wrote
  /// is then as safe as an acknowledged batch. It may be closed already, or not open yet.
  void close_partition(const std::string& app, PartitionId partition) const;
  /// Those of followers that are open. As for any read, see `confirm_primary`.
  [[nodiscard]] std::set<PartitionId> partitions(const std::string& app) const;

  /// Makes sure that later reads see all that was acknowledged before, on any node. Without it,
  /// they may come from a former primary. If the server has synchronous standbys, it costs a
  /// commit.
  void confirm_primary() const;

  /// In the order of their apps.
  [[nodiscard]] std::vector<Store> stores() const;
  [[nodiscard]] bool has_store(const std::string& app) const;

  /// The whole cluster as it is now, for reading only, on one more connection. It and its readers
  /// are used by one thread at a time, and fail for good if that connection breaks. While they
  /// live, PostgreSQL keeps all rows that are replaced or erased.
  [[nodiscard]] PostgresDatabase snapshot() const;

  /// The command that has begun to fill the cluster and has not finished, such as `sakia cluster
  /// migrate`, or else empty. While there is one, nodes refuse to start and say to run it again.
  [[nodiscard]] std::string unfinished_command() const;
  void set_unfinished_command(const std::string& command) const;

  /// `PostgreSQL at HOST:PORT`, for messages.
  [[nodiscard]] const std::string& name() const;

 private:
  PostgresDatabase(std::shared_ptr<postgres::ConnectionSource> source, std::string cluster);

  std::shared_ptr<postgres::ConnectionSource> source_;
  std::string cluster_;
};

}  // namespace sakia::impl
