#pragma once

#include "buckets/journal/postgres/postgres_database.hpp"
#include "core/limits.hpp"
#include "tests/support/local_postgres.hpp"

#include <libpq-fe.h>

#include <memory>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <vector>

namespace sakia::impl::store_test {

using enum DurableStore::Space;
using enum DurableStore::Order;
using Batch = DurableStore::Batch;
using Rows = std::vector<std::pair<std::string, std::string>>;
using limits::mib;

inline const DurableStore::Range everything{"", "\xff\xff\xff\xff\xff"};

/// No two of its stretches of 4 KiB are alike.
inline std::string pattern(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::string bytes(size, '\0');
  for (std::size_t at = 0; at < size; at += at < 32 ? 1 : 499) {
    bytes[at] = static_cast<char>(random());
  }
  return bytes;
}

inline Rows rows_of(DurableStore& store, DurableStore::Space space,
                    const DurableStore::Range& range, DurableStore::Order order = rising,
                    std::size_t most = SIZE_MAX) {
  Rows rows;
  store.scan(space, range, order, [&](std::string_view key, std::string_view value) {
    rows.emplace_back(key, value);
    return rows.size() < most;
  });
  return rows;
}

using WholeObject = std::tuple<std::string, std::optional<Time>, std::string>;

inline std::optional<WholeObject> object_in(DurableStore& store, const DurableStore::Name& name) {
  std::string bytes;
  const auto details = store.get(name, [&](std::uint64_t size) {
    bytes.resize(size);
    return std::span{bytes};
  });
  if (!details) return std::nullopt;
  return WholeObject{details->group, details->event_time, std::move(bytes)};
}

inline void put_record(DurableStore& store, const std::string& key, const std::string& value) {
  store.write([&](Batch& batch) { batch.put(records, key, value); });
}

class PostgresTest : public testing::Test {
 protected:
  /// With a pool of its own, as on another node.
  [[nodiscard]] PostgresDatabase database(const std::string& more = "") const {
    return {{.connection = server.connection_string() + " " + more, .patience = patience}, "test"};
  }
  [[nodiscard]] std::unique_ptr<PostgresStore> writer(std::uint64_t epoch = 1) const {
    return database().open_writer("app", epoch);
  }
  [[nodiscard]] std::unique_ptr<PostgresStore> reader() const {
    return database().open_reader("app");
  }
  /// A writer that gives up soon. A slow machine may need several tries to open it.
  [[nodiscard]] std::unique_ptr<PostgresStore> hasty_writer() {
    patience = 2s;
    std::unique_ptr<PostgresStore> store;
    persist([&] { store = writer(); });
    patience = 1min;
    return store;
  }
  static void persist(const std::function<void()>& call) {
    ASSERT_TRUE(eventually([&] {
      try {
        call();
        return true;
      } catch (const PostgresUnavailable&) {
      } catch (const OutcomeUnknown&) {
      }
      return false;
    }));
  }

  /// The first field of the answer, as a superuser who waits for no standby.
  std::string sql(const std::string& statement) const {
    const std::string target = server.connection_string() + " options=-csynchronous_commit=local";
    const std::unique_ptr<PGconn, void (*)(PGconn*)> admin{PQconnectdb(target.c_str()), PQfinish};
    const std::unique_ptr<PGresult, void (*)(PGresult*)> result{
        PQexec(admin.get(), statement.c_str()), PQclear};
    EXPECT_STREQ(PQerrorMessage(admin.get()), "") << statement;
    return PQntuples(result.get()) > 0 ? PQgetvalue(result.get(), 0, 0) : "";
  }
  /// `node`, with no more rights than the manual asks for.
  void add_plain_role() const {
    sql("CREATE ROLE node LOGIN");
    sql("GRANT CREATE ON DATABASE postgres TO node");
  }
  void configure(const std::string& name, const std::string& value) const {
    sql("ALTER SYSTEM SET " + name + " = '" + value + "'");
    sql("SELECT pg_reload_conf()");
    ASSERT_TRUE(eventually([&] { return sql("SHOW " + name) == value; }));
  }
  /// From then on, no commit ends by itself.
  void lose_standby() const {
    configure("synchronous_standby_names", "absent");
    // A commit waits only once the checkpointer has the setting too.
    sql("CHECKPOINT");
  }
  /// The process of a commit that waits for a standby.
  [[nodiscard]] std::string await_waiting_commit(const std::string& other_than = "0") const {
    const std::string query =
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND pid <> " + other_than;
    std::string pid;
    EXPECT_TRUE(eventually([&] { return !(pid = sql(query)).empty(); }));
    return pid;
  }

  Duration patience = 1min;
  Scratch scratch;
  LocalServer server{LocalServer::Kind::postgres, postgres_folder(scratch.path / "postgres")};
};

}  // namespace sakia::impl::store_test
