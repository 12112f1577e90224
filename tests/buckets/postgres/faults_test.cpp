// The store in PostgreSQL, through faults of its writers and of a real server.
#include "buckets/journal/journal.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/reader.hpp"
#include "cli/cluster/local/postgres_account.hpp"
#include "tests/buckets/postgres/support.hpp"
#include "tests/support/log_capture.hpp"

#include <atomic>
#include <future>

namespace sakia::impl::store_test {
namespace {

TEST_F(PostgresTest, ALaterWriterFencesAnEarlierOne) {
  const auto old = writer(9);
  put_record(*old, "key", "old");
  const auto next = writer(10);
  EXPECT_THAT([&] { put_record(*old, "key", "late"); }, fails_with<Fenced>("of epoch 10; this"));
  EXPECT_THROW(std::ignore = writer(9), Fenced);
  EXPECT_THROW(put_record(*reader(), "key", "reader"), UsageError);
  EXPECT_EQ(next->get(records, "key"), "old");
  put_record(*next, "key", "next");

  const auto same = writer(10);
  EXPECT_THROW(put_record(*next, "key", pattern(2 * mib, 0)), Fenced);
  const PostgresDatabase others = database();
  for (int i = 0; i < 64; ++i) std::ignore = others.open_writer("app", 11);
  EXPECT_THROW(put_record(*old, "key", "late"), Fenced);
  EXPECT_EQ(writer(11)->get(records, "key"), "next");
}

TEST_F(PostgresTest, ALaterWriterEndsTheTransactionOfOneThatStandsStill) {
  add_plain_role();
  const auto store = database("user=node").open_writer("app", 1);
  const auto fill = [&](Batch& batch) {
    batch.put(records, "key", "old");
    batch.put({{"a", "b", "c"}, {}, pattern(2 * mib, 0)});
    ASSERT_EQ(sql("SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL"), "1");
    put_record(*database("user=node").open_writer("app", 2), "key", "next");
  };
  EXPECT_THROW(store->write(fill), PostgresUnavailable);
  EXPECT_THROW(put_record(*store, "key", "late"), Fenced);
  EXPECT_EQ(store->get(records, "key"), "next");
  EXPECT_EQ(sql("SELECT count(*) FROM sakia.chunks"), "0");
}

TEST_F(PostgresTest, ACancelledWaitForAStandbyIsNoAcknowledgement) {
  const LogCapture logged;
  const auto store = writer();
  lose_standby();
  auto writing = std::async(std::launch::async, [&] { put_record(*store, "key", "value"); });
  const std::string first = await_waiting_commit();
  sql("SELECT pg_cancel_backend(" + first + ")");
  const std::string second = await_waiting_commit(first);
  EXPECT_EQ(reader()->get(records, "key"), "value");
  sql("SELECT pg_terminate_backend(" + second + ")");
  const std::string third = await_waiting_commit(second);
  EXPECT_EQ(writing.wait_for(0s), std::future_status::timeout);

  auto opening = std::async(std::launch::async, [&] { return writer(2); });
  std::ignore = await_waiting_commit(third);
  EXPECT_EQ(opening.wait_for(0s), std::future_status::timeout);
  configure("synchronous_standby_names", "");
  writing.get();
  EXPECT_EQ(opening.get()->get(records, "key"), "value");
  EXPECT_THAT(logged.text(), testing::HasSubstr("canceling wait for synchronous replication"));
}

TEST_F(PostgresTest, SeveralHostsNeedAStandbyUntilTheCommitEnds) {
  add_plain_role();
  const std::string two_hosts = "host=127.0.0.1,127.0.0.1 user=node";
  const auto open = [&] { return database(two_hosts).open_writer("app", 1); };
  std::ignore = database("user=node").open_writer("app", 1);
  EXPECT_THAT(open, fails_with<PostgresUnsafe>("synchronous_standby_names"));
  lose_standby();
  patience = 2s;
  EXPECT_TRUE(eventually(
      [&] { return testing::Value(open, fails_with<PostgresUnavailable>("it has no standby")); }));
  patience = 1min;
  // It counts as a standby, and confirms nothing.
  const std::string as_standby = server.connection_string() + " replication=database";
  const std::unique_ptr<PGconn, void (*)(PGconn*)> standby{PQconnectdb(as_standby.c_str()),
                                                           PQfinish};
  ASSERT_EQ(PQstatus(standby.get()), CONNECTION_OK);
  auto opening = std::async(std::launch::async, open);
  std::ignore = await_waiting_commit();
  configure("synchronous_standby_names", "");
  EXPECT_THROW(opening.get(), PostgresUnsafe);
}

TEST_F(PostgresTest, AnUnknownOutcomeIsFoundOutLater) {
  const auto store = hasty_writer();
  lose_standby();
  EXPECT_THROW(put_record(*store, "key", "arrives"), OutcomeUnknown);
  for (int i = 0; i < 2; ++i) EXPECT_THROW(store->settle(), OutcomeUnknown);
  EXPECT_LE(std::stoi(sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")),
            1);
  configure("synchronous_standby_names", "");
  // A caller that took it for a failure must not write the same again.
  persist([&] {
    try {
      put_record(*store, "again", "");
      ADD_FAILURE();
    } catch (const OutOfStep&) {
    }
  });
  persist([&] { EXPECT_TRUE(store->settle()); });
  persist([&] { put_record(*store, "key", "arrives"); });

  signal_postgres(server, SIGSTOP);
  EXPECT_THROW(put_record(*store, "key", "may arrive"), OutcomeUnknown);
  signal_postgres(server, SIGCONT);
  bool is_stored = false;
  persist([&] { is_stored = store->settle(); });
  EXPECT_EQ(rows_of(*reader(), records, everything),
            (Rows{{"key", is_stored ? "may arrive" : "arrives"}}));
}

TEST_F(PostgresTest, AJournalFollowsAFailedSweepWithAWrite) {
  auto store = hasty_writer();
  persist([&] { put_record(*store, keys::deleted_app(AppNumber{1}), ""); });
  lose_standby();
  const Journal journal{std::move(store), 1h};
  EXPECT_TRUE(eventually([&] { return journal.is_failing(); }));
  configure("synchronous_standby_names", "");
}

TEST_F(PostgresTest, ALateTryToOpenAWriterKeepsItsBatches) {
  const auto store = writer();
  put_record(*store, "first", "");
  EXPECT_EQ(sql("SELECT standing FROM sakia.partitions, "
                "sakia.open_writer(id, cluster, app, epoch, writer)"),
            "writer");
  put_record(*store, "second", "");
}

TEST_F(PostgresTest, ABatchThatNeverCommitsIsAPlainFailure) {
  const auto store = hasty_writer();
  const auto fill = [&](Batch& batch) {
    batch.put(records, "key", pattern(2 * mib, 0));
    server.kill();
    batch.put(records, "other", pattern(2 * mib, 0));
  };
  EXPECT_THROW(store->write(fill), PostgresUnavailable);
  EXPECT_THAT([&] { put_record(*store, "key", "value"); },
              fails_with<PostgresUnavailable>("cannot use PostgreSQL at " + server.address()));
  server.restart();
  EXPECT_THAT(rows_of(*reader(), records, everything), testing::IsEmpty());
}

TEST_F(PostgresTest, AWriterThatMissesItsWritesStopsTheStore) {
  const auto data = scratch.path / "postgres/data";
  const auto store = writer();
  const auto idle = database().open_writer("idle", 1);
  put_record(*store, "kept", "");
  server.stop();
  std::filesystem::copy(data, scratch.path / "older", std::filesystem::copy_options::recursive);
  server.restart();
  put_record(*store, "lost", "");
  put_record(*idle, "lost", "");
  const auto newer = database().open_writer("newer", 1);
  server.stop();
  std::filesystem::remove_all(data);
  std::filesystem::rename(scratch.path / "older", data);
  PostgresAccount{}.give(data);
  server.restart();

  const auto heir = writer(2);  // It cannot know.
  EXPECT_THAT([&] { put_record(*store, "next", ""); }, fails_with<LostWrites>("lost_writes"));
  EXPECT_THROW(put_record(*heir, "next", ""), LostWrites);
  EXPECT_THROW(rows_of(*idle, records, everything), LostWrites);
  EXPECT_THROW(put_record(*newer, "next", ""), LostWrites);
  EXPECT_THROW(std::ignore = writer(3), LostWrites);
  sql("UPDATE sakia.partitions SET lost_writes = false");
  EXPECT_THROW(put_record(*store, "next", ""), LostWrites);
  EXPECT_EQ(rows_of(*writer(3), records, everything), (Rows{{"kept", ""}}));
}

TEST_F(PostgresTest, RefusesWhatMayLoseData) {
  const auto store = writer();
  for (const std::string name : {"fsync", "full_page_writes"}) {
    configure(name, "off");
    EXPECT_THAT([&] { put_record(*store, "key", ""); },
                fails_with<PostgresUnsafe>(name + " = off"));
    EXPECT_THROW(std::ignore = writer(), PostgresUnsafe);
    configure(name, "on");
  }
  EXPECT_EQ(store->get(records, "key"), std::nullopt);
  put_record(*store, "key", "");

  sql("ALTER ROLE sakia SET synchronous_commit = off");
  lose_standby();
  auto opening = std::async(std::launch::async, [&] { return writer(); });
  std::ignore = await_waiting_commit();
  configure("synchronous_standby_names", "");
  opening.get();

  sql("CREATE ROLE guest LOGIN");
  const auto list = [&](const std::string& more) { std::ignore = database(more).stores(); };
  EXPECT_THAT([&] { list("user=guest"); }, fails_with("the role must own the database"));
  EXPECT_THAT([&] { list("dbname=absent"); }, fails_with("does not exist"));
  sql("UPDATE sakia.format SET version = 2");
  EXPECT_THAT([&] { list(""); }, fails_with("use a newer Sakia"));
}

TEST(PostgresTlsTest, BothSidesShowCertificates) {
  const Scratch scratch;
  const LocalServer server{LocalServer::Kind::postgres,
                           postgres_folder(scratch.path / "postgres"),
                           {.tls = scratch.certificate("ours"), .password = postgres_password}};
  const auto open = [&](const std::string& more, Duration patience) {
    const PostgresSettings settings{server.connection_string() + more, scratch.path, patience};
    return PostgresDatabase{settings, "test"}.open_writer("app", 1);
  };
  const auto store = open(" sslrootcert=ours.pem", 1min);
  put_record(*store, "key", pattern(6 * mib, 0));
  EXPECT_TRUE(store->get(records, "key") == pattern(6 * mib, 0));

  std::ignore = scratch.certificate("other");
  EXPECT_THROW(open(" sslrootcert=other.pem", 300ms), PostgresUnavailable);
  EXPECT_THAT([&] { open(" password=wrong", 1min); }, fails_with("the password"));
}

TEST_F(PostgresTest, AJournalLosesNothingWhileTheServerIsKilled) {
  const auto app = std::make_shared<AppSlot>(AppSlot{AppNumber{1}, "app"});
  Journal journal{writer(), 1h};
  std::atomic<int> stored = 0;
  for (std::uint64_t serial = 0; serial < 600; ++serial) {
    const RequestHead head{.summary = {.id = {1, serial}}, .app = app->number};
    journal.add({.app = app,
                 .requests = {{head, {}, std::make_shared<Blobs>()}},
                 .done = [&](const std::string& error) { stored += error.empty() ? 1 : 0; }});
    std::this_thread::sleep_for(100us);
    if (serial % 300 == 100) server.restart();
  }
  ASSERT_TRUE(eventually([&] { return stored == 600; }));
  EXPECT_EQ(JournalReader{[&] { return reader(); }}.running(app->number).size(), 600);
}

}  // namespace
}  // namespace sakia::impl::store_test
