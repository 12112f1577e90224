#pragma once

#include "buckets/journal/postgres/postgres_store.hpp"
#include "buckets/journal/postgres/settings.hpp"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace sakia::impl {

namespace postgres {
class ConnectionSource;
}

/// What one cluster has in PostgreSQL 15 or later. It connects at the first call, and makes the
/// schema if need be. Its stores share its pool of connections, and may outlive it. Calls block,
/// and throw `PostgresUnavailable`, `PostgresUnsafe` or another `Error`. Thread-safe.
class PostgresDatabase {
 public:
  /// A store that a writer has opened. It stays after its app is deleted, with no app's record.
  struct Partition {
    std::string app;
    std::uint32_t number = 0;
    std::uint64_t epoch = 0;  ///< Of its latest writer.
  };

  /// Throws `UsageError` for a bad connection string.
  PostgresDatabase(const PostgresSettings& settings, std::string cluster);

  /// Opens the store as its only writer: earlier ones are fenced, those of the same epoch too, and
  /// their open transactions are ended. All that the store then holds is as safe as an acknowledged
  /// batch. Throws `Fenced` if it was opened with a higher epoch, and `LostWrites`.
  [[nodiscard]] std::unique_ptr<PostgresStore> open_writer(const std::string& app,
                                                           std::uint64_t epoch,
                                                           std::uint32_t partition = 0) const;
  /// It does not block. Its `write` throws `UsageError`.
  [[nodiscard]] std::unique_ptr<PostgresStore> open_reader(const std::string& app,
                                                           std::uint32_t partition = 0) const;

  /// Makes sure that later reads see all that was acknowledged before, on any node. Without it,
  /// they may come from a former primary. If the server has synchronous standbys, it costs a
  /// commit.
  void confirm_primary() const;

  /// In the order of their apps.
  [[nodiscard]] std::vector<Partition> partitions() const;
  [[nodiscard]] bool has_partition(const std::string& app, std::uint32_t partition = 0) const;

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
