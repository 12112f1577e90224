// How the store finds the primary, and how long it waits for it.
#include "buckets/journal/postgres/dial.hpp"
#include "buckets/journal/postgres/overflow_table.hpp"
#include "buckets/journal/postgres/slowness.hpp"
#include "net/listener.hpp"
#include "tests/buckets/postgres/support.hpp"

#include <sys/socket.h>

#include <array>
#include <future>

namespace sakia::impl::store_test {
namespace {

TEST(SlownessTest, OnlyAsLargeABatchOrTimeEndsTheLongerWait) {
  postgres::Slowness slowness;
  for (const int factor : {2, 4, 8, 8}) {
    slowness.on_interrupted({.bytes = 100, .ranges = 1}, 0s);
    slowness.on_stored({.bytes = 99, .ranges = 1});
    slowness.on_stored({.bytes = mib});
    EXPECT_EQ(slowness.factor(1min), factor);
  }
  EXPECT_EQ(slowness.factor(1h), 1);
  slowness.on_interrupted({.bytes = 10}, 1h);
  EXPECT_EQ(slowness.factor(1h), 2);
  slowness.on_stored({.bytes = 10});
  EXPECT_EQ(slowness.factor(1h), 1);
}

TEST_F(PostgresTest, ASlowFirstPartGetsThroughBetweenQuickBatches) {
  const auto store = hasty_writer();
  // Its silence is at most 1 s at first.
  sql("CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS "
      "$$ BEGIN PERFORM pg_sleep(3); RETURN NEW; END $$");
  sql("CREATE TRIGGER dawdle BEFORE INSERT ON sakia.rows FOR EACH ROW WHEN (NEW.rest > 0) "
      "EXECUTE FUNCTION dawdle()");
  int tries = 0;
  persist([&] {
    ++tries;
    try {
      put_record(*store, "quick", "");
      put_record(*store, "slow", pattern(2 * mib, 0));
    } catch (const OutcomeUnknown&) {
      persist([&] { store->settle(); });
      throw;
    }
  });
  EXPECT_GT(tries, 1);
}

TEST_F(PostgresTest, ASilentAddressDoesNotHideAHostsOthers) {
  const Listener silent = Listener::open({"127.0.0.2", parse_address(server.address()).port});
  std::vector<std::string> addresses{"127.0.0.2", "127.0.0.1"};
  const auto dial = [&](const std::string& more) {
    const postgres::ConnectionString target{{server.connection_string() + " host=db " + more}};
    return postgres::dial(target, "label", patience, [&](const auto&) { return addresses; }).size();
  };
  EXPECT_EQ(dial(""), 1);
  ASSERT_EQ(::shutdown(silent.socket.get(), SHUT_RDWR), 0);  // It now refuses connections.
  EXPECT_THAT([&] { dial("dbname=absent"); }, fails_with("check the role"));
}

TEST(PostgresHostTest, OneHostNeedsNoStandbyHoweverManyAddressesItHas) {
  const Scratch scratch;
  const LocalServer server{LocalServer::Kind::postgres,
                           postgres_folder(scratch.path / "postgres"),
                           {.arguments = {"--listen_addresses=localhost"}}};
  const PostgresDatabase database{{server.connection_string() + " host=localhost", {}, 1min},
                                  "test"};
  put_record(*database.open_writer("app", 1), "key", "");
}

TEST_F(PostgresTest, AServerThatHasLostItsStandbysIsNotConfirmed) {
  add_plain_role();
  const PostgresDatabase node = database("user=node");
  OverflowTable table{{server.connection_string(), {}, patience}, "test"};
  node.confirm_primary();
  lose_standby();
  auto confirming = std::async(std::launch::async, [&] { node.confirm_primary(); });
  const std::string first = await_waiting_commit();
  auto missing = std::async(std::launch::async, [&] {
    table.read(1, std::array{OverflowTable::Chunk{}},
               [](auto, auto bytes) { EXPECT_EQ(bytes, std::nullopt); });
  });
  std::ignore = await_waiting_commit(first);
  configure("synchronous_standby_names", "");
  confirming.get();
  missing.get();
}

TEST_F(PostgresTest, ASweepEndsTheTransactionsOfNodesThatStandStill) {
  add_plain_role();
  const std::string target = server.connection_string() + " user=node";
  OverflowTable table{{target, {}, patience}, "test"};
  EXPECT_FALSE(table.sweep());
  const auto stall = [](postgres::Handle handle, const char* statement) {
    PQenterPipelineMode(handle.get());
    PQsendQueryParams(handle.get(), statement, 0, nullptr, nullptr, nullptr, nullptr, 0);
    PQsendFlushRequest(handle.get());
    PQflush(handle.get());
    return handle;
  };
  const auto as_node = [&] {
    return std::move(postgres::dial(postgres::ConnectionString{{target}}, "42", patience).at(0));
  };
  const char* long_read = "SELECT repeat('x', 1000000) FROM sakia.format, generate_series(1, 1000)";
  const auto writing = stall(as_node(), "INSERT INTO sakia.overflow_owners VALUES (1, now())");
  const auto reading = stall(as_node(), long_read);
  const auto dump = stall({PQconnectdb(target.c_str()), PQfinish}, long_read);
  const auto stalled = [&] {
    return sql(
        "SELECT string_agg(application_name || '/' || wait_event, ',' "
        "ORDER BY application_name, wait_event) FROM pg_stat_activity "
        "WHERE state = 'active' AND wait_event_type = 'Client'");
  };
  const auto are_all_stalled = [&] {
    return stalled() == "/ClientWrite,sakia 42/ClientRead,sakia 42/ClientWrite";
  };
  ASSERT_TRUE(eventually(are_all_stalled)) << stalled();
  table.sweep(1h);
  EXPECT_TRUE(eventually(are_all_stalled));
  EXPECT_TRUE(eventually([&] { return !table.sweep(1ms) && stalled() == "/ClientWrite"; }));
}

}  // namespace
}  // namespace sakia::impl::store_test
