#pragma once

#include "buckets/journal/postgres/connection.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace sakia::impl::postgres {

/// Lends connections to a server that has the schema.
class ConnectionSource {
 public:
  /// It gives its connection back, and must not outlive its source.
  using Lease = std::unique_ptr<Connection, std::function<void(Connection*)>>;

  virtual ~ConnectionSource() = default;

  /// Runs `work`, and gives the connection on which it succeeded. After `Interrupted` it may run
  /// `work` again on another, and in the end throws `PostgresUnavailable`.
  virtual Lease use(const std::function<void(Connection&)>& work) = 0;

  /// For a query that may be repeated.
  Rows run(const Query& query) {
    Rows rows;
    use([&](Connection& connection) { rows = connection.run(query); });
    return rows;
  }

  /// Makes sure that later reads see all that any node has been told is stored. A former primary
  /// may run on and answer reads, but it has lost its synchronous standbys, so this commits
  /// something. A server that names no standbys is taken at its word.
  void confirm_primary() {
    // The message is only in the log, so it needs no lock and no vacuum.
    static constexpr const char* write_to_log = R"sql(
SELECT pg_logical_emit_message(true, 'sakia', ''::text)
WHERE current_setting('synchronous_standby_names') <> '')sql";
    use([](Connection& connection) { connection.commit(Query{write_to_log}); });
  }

  /// One that shows the database as it is now, on a connection of its own.
  virtual std::shared_ptr<ConnectionSource> snapshot() = 0;

  /// It rises whenever a connection has broken, after which another server may answer.
  [[nodiscard]] virtual std::uint64_t generation() const = 0;
  /// `PostgreSQL at HOST:PORT`.
  [[nodiscard]] virtual const std::string& name() const = 0;
};

}  // namespace sakia::impl::postgres
