// An app's home and its followers, each with a writer of its own on the same rows.
#include "cli/cluster/local/postgres_account.hpp"
#include "tests/buckets/journal/shared_store.hpp"
#include "tests/buckets/postgres/support.hpp"

namespace sakia::impl::store_test {
namespace {

using namespace shared_store;
using testing::ElementsAre;

class PartitionsTest : public PostgresTest {
 protected:
  PartitionsTest() { deploy(app_number); }

  void deploy(AppNumber number) const {
    put_record(*home, keys::app("app"), to_bytes(StoredApp{number, "app"}));
  }
  void delete_app() const {
    const JournalEntry entry{.app = keyed_entry({}, "").app, .deletes_app = true};
    home->write([&](Batch& batch) { entry.write(batch); });
  }
  [[nodiscard]] std::unique_ptr<PostgresStore> follower(
      PartitionId partition = first_partition) const {
    return database().open_partition("app", app_number, partition);
  }
  /// A slow machine may need several tries to open it.
  [[nodiscard]] std::unique_ptr<PostgresStore> hasty_follower() {
    patience = 2s;
    std::unique_ptr<PostgresStore> store;
    persist([&] { store = follower(hasty_partition = new_partition("app")); });
    patience = 1min;
    return store;
  }
  [[nodiscard]] Stores stores() {
    return {std::move(home), follower(second_partition), [this] { return reader(); }};
  }
  void await_blocked() const {
    ASSERT_TRUE(eventually([&] { return sql("SELECT 1 FROM pg_locks WHERE NOT granted") == "1"; }));
  }
  [[nodiscard]] std::string server_log() const { return read_file(scratch.path / "postgres/log"); }

  std::unique_ptr<PostgresStore> home = writer();
  PartitionId hasty_partition{};
};

void claim(DurableStore& store, const std::string& key, const std::string& value) {
  store.write([&](Batch& batch) { batch.claim(key, "", value); });
}

TEST_F(PartitionsTest, OnlyTheLoserIsLeftOut) { check_only_the_loser_is_left_out(stores()); }

TEST_F(PartitionsTest, AnExpiredKeyIsTakenOnce) { check_an_expired_key_is_taken_once(stores()); }

TEST_F(PartitionsTest, ASweepSparesAKeyTakenMeanwhile) {
  check_a_sweep_spares_a_key_taken_meanwhile(stores());
}

TEST_F(PartitionsTest, EachKeyGetsOneRequest) {
  check_each_key_gets_one_request(stores(), 2);
  EXPECT_THAT(server_log(), testing::HasSubstr("another request has an idempotency key"));
  EXPECT_THAT(server_log(), testing::Not(testing::HasSubstr("deadlock")));
}

TEST_F(PartitionsTest, AClaimWaitsForOneThatIsBeingCommitted) {
  const auto store = follower();
  lose_standby();
  auto winning = std::async(std::launch::async, [&] { claim(*home, "key", "home"); });
  std::ignore = await_waiting_commit();
  auto losing = std::async(std::launch::async, [&] {
    store->write([](Batch& batch) {
      batch.claim("key", "", "follower");
      batch.claim("free", "", "follower");
      batch.put(pieces, "large", pattern(2 * mib, 0));
    });
  });
  await_blocked();
  configure("synchronous_standby_names", "");
  winning.get();
  EXPECT_THAT([&] { losing.get(); },
              testing::Throws<KeysTaken>(testing::Field(
                  &KeysTaken::claims, ElementsAre(testing::Pair("key", "follower")))));
  EXPECT_EQ(store->get(pieces, "large"), std::nullopt);
  claim(*store, "free", "follower");
}

TEST_F(PartitionsTest, AClaimOfUnknownOutcomeIsSettledEvenAfterTheClosing) {
  const auto store = hasty_follower();
  lose_standby();
  EXPECT_THROW(claim(*store, "key", "follower"), OutcomeUnknown);
  auto closing =
      std::async(std::launch::async, [&] { database().close_partition("app", hasty_partition); });
  ASSERT_TRUE(eventually([&] {
    return sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND "
               "query LIKE '%close_partition%'") == "1";
  }));
  EXPECT_EQ(closing.wait_for(0s), std::future_status::timeout);
  configure("synchronous_standby_names", "");
  closing.get();
  persist([&] { EXPECT_TRUE(store->settle()); });
  EXPECT_THROW(claim(*home, "key", "home"), KeysTaken);
  put_record(*home, "next", "");
}

TEST_F(PartitionsTest, TwoNodesPersistTheSameLargeObjects) {
  Journals all{stores()};
  AppStore objects{{64 * mib, 64 * mib, scratch.path}};
  const auto group = [&](const std::string& keys, std::size_t size, std::uint64_t seed) {
    std::vector<JournalEntry> entries;
    for (const char key : keys) {
      entries.push_back({.app = keyed_entry({}, "").app, .lasting = std::make_unique<Changes>()});
      entries.back().lasting->persisted.push_back(
          {"bucket", objects.make_object({.key = {key}}, objects.copy(pattern(size, seed)))});
    }
    return entries;
  };
  for (int round = 0; round < 3; ++round) {
    auto racing = std::async(std::launch::async, store_as_group, std::ref(all.second),
                             group("cba", 2 * mib, 1));
    EXPECT_THAT(store_as_group(all.first, group("abc", 3 * mib, 0)), testing::Each(""));
    EXPECT_THAT(racing.get(), testing::Each(""));
    const std::string bytes = std::get<2>(object_in(*reader(), {"app", "bucket", "b"}).value());
    EXPECT_TRUE(bytes == pattern(2 * mib, 1) || bytes == pattern(3 * mib, 0));
    EXPECT_EQ(sql("SELECT count(*) FROM sakia.chunks"), std::to_string(3 * bytes.size() / mib));
  }
  EXPECT_THAT(store_as_group(all.second, group("abc", 1, 0)), testing::Each(""));
  EXPECT_EQ(sql("SELECT count(*) FROM sakia.chunks"), "0");
  EXPECT_THAT(server_log(), testing::Not(testing::HasSubstr("ERROR")));
  all.expect_no_trouble();
}

TEST_F(PartitionsTest, APartitionOutlivesItsHomeUntilItIsClosed) {
  const PostgresDatabase others = database();
  const auto first = follower();
  const auto second = follower(second_partition);
  EXPECT_THROW(std::ignore = follower(), Fenced);
  home = writer(2);
  put_record(*first, "key", "first");
  EXPECT_EQ(home->get(records, "key"), "first");
  EXPECT_THAT(others.partitions("app"), ElementsAre(first_partition, second_partition));
  ASSERT_EQ(others.stores().size(), 1U) << "a backup would copy the app twice";
  EXPECT_EQ(others.stores()[0].epoch, 2U);

  for (int i = 0; i < 2; ++i) others.close_partition("app", first_partition);
  EXPECT_THAT([&] { put_record(*first, "key", "late"); }, fails_with<Fenced>("has closed"));
  EXPECT_THROW(std::ignore = follower(), Fenced);
  EXPECT_THAT(others.partitions("app"), ElementsAre(second_partition));
  EXPECT_THROW(others.close_partition("app", {}), UsageError);

  // Those that are closed before they open stay closed, and do not pile up.
  for (std::uint64_t i = 2; i < 80; ++i) others.close_partition("app", PartitionId{i << 8U});
  EXPECT_THROW(std::ignore = follower(PartitionId{79 << 8}), Fenced);
  EXPECT_EQ(sql("SELECT count(*) FROM sakia.former_writers"), "64");
  EXPECT_THROW(put_record(*first, "key", "late"), Fenced);
  put_record(*second, "key", "second");
  put_record(*home, "key", "home");
}

TEST_F(PartitionsTest, ClosingEndsTheTransactionOfAFollowerThatStandsStill) {
  const auto store = follower();
  const auto fill = [&](Batch& batch) {
    batch.put({{"app", "b", "c"}, {}, pattern(2 * mib, 0)});
    ASSERT_EQ(sql("SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL"), "1");
    database().close_partition("app", first_partition);
    home->write([](Batch& other) { other.put({{"app", "b", "c"}, {}, "home"}); });
  };
  EXPECT_THROW(store->write(fill), PostgresUnavailable);
  EXPECT_THROW(put_record(*store, "key", "late"), Fenced);
  EXPECT_EQ(sql("SELECT count(*) FROM sakia.chunks"), "0");
}

TEST_F(PartitionsTest, NoFollowerWritesForADeletedApp) {
  EXPECT_THAT([&] { std::ignore = database().open_partition("other", {}, first_partition); },
              fails_with<Fenced>("does not exist"));
  const auto idle = follower();
  const auto busy = follower(second_partition);
  const auto fill = [&](Batch& batch) {
    batch.put({{"app", "b", "c"}, {}, pattern(2 * mib, 0)});
    delete_app();
  };
  EXPECT_THROW(busy->write(fill), PostgresUnavailable);
  EXPECT_THROW(put_record(*idle, "key", "late"), Fenced);
  EXPECT_FALSE(object_in(*home, {"app", "b", "c"}));

  const auto open = [&] { std::ignore = follower(new_partition("app")); };
  EXPECT_THAT(open, fails_with<Fenced>("has been deleted"));
  deploy(AppNumber{2});
  EXPECT_THAT(open, fails_with<Fenced>("has been deleted"));
  EXPECT_THAT(database().partitions("app"), ElementsAre());
}

TEST_F(PartitionsTest, AFollowerThatSettlesLeavesADeletionAlone) {
  const auto store = follower();
  EXPECT_THROW(store->write([](Batch& batch) {
    batch.put(pieces, "large", pattern(2 * mib, 0));
    throw UsageError{"its next write must settle first"};
  }),
               UsageError);
  std::future<void> writing;
  home->write([&](Batch& batch) {
    batch.erase_objects("app");
    batch.put(pieces, "large", pattern(2 * mib, 0));
    writing = std::async(std::launch::async, [&] { put_record(*store, "key", "late"); });
    await_blocked();
  });
  EXPECT_THROW(writing.get(), Fenced);
}

TEST_F(PartitionsTest, ANumberThatRequestsHaveIsRefused) {
  put_record(*home, keys::request(id_in(second_partition, 127)), "");
  EXPECT_THAT([&] { std::ignore = follower(second_partition); }, fails_with<Fenced>("been used"));
  std::ignore = follower();
}

TEST_F(PartitionsTest, AFollowerThatMissesItsWritesStopsTheApp) {
  const auto data = scratch.path / "postgres/data";
  const auto store = follower();
  const auto unharmed = follower(second_partition);
  server.stop();
  std::filesystem::copy(data, scratch.path / "older", std::filesystem::copy_options::recursive);
  server.restart();
  put_record(*store, "lost", "");
  const auto newer = follower(new_partition("app"));
  server.stop();
  std::filesystem::remove_all(data);
  std::filesystem::rename(scratch.path / "older", data);
  PostgresAccount{}.give(data);
  server.restart();

  put_record(*home, "next", "");  // It cannot know.
  EXPECT_THROW(put_record(*store, "next", ""), LostWrites);
  EXPECT_THROW(put_record(*home, "next", ""), LostWrites);
  EXPECT_THROW(put_record(*unharmed, "next", ""), LostWrites);
  EXPECT_THROW(std::ignore = follower(new_partition("app")), LostWrites);
  sql("UPDATE sakia.partitions SET lost_writes = false");
  put_record(*writer(2), "next", "");
  EXPECT_THROW(put_record(*newer, "next", ""), LostWrites);
}

}  // namespace
}  // namespace sakia::impl::store_test
