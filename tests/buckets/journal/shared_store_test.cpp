// Several journals and partitions on one SQLite store.
#include "tests/buckets/journal/shared_store.hpp"

#include <thread>

namespace sakia::impl::shared_store {
namespace {

class SharedStoreTest : public testing::Test {
 protected:
  ~SharedStoreTest() override { std::filesystem::remove_all(folder); }

  [[nodiscard]] Stores stores() const { return {open(), open(), open}; }
  void store(JournalEntry entry) const {
    Journal{open(), 1h, ServerClock{}, as_follower}.store(std::move(entry));
  }

  const std::filesystem::path folder =
      testing::TempDir() + "sakia-shared-" + std::to_string(random_origin());
  const JournalReader::Open open = [this] { return open_sqlite_store(folder); };
  JournalReader reader{open};
  const RequestId first = id_in(first_partition, 1);
  const RequestId second = id_in(second_partition, 2);
  const RequestId of_nobody{0x1234'5678, 3};
};

TEST_F(SharedStoreTest, OnlyTheLoserIsLeftOut) { check_only_the_loser_is_left_out(stores()); }

TEST_F(SharedStoreTest, AnExpiredKeyIsTakenOnce) { check_an_expired_key_is_taken_once(stores()); }

TEST_F(SharedStoreTest, ASweepSparesAKeyTakenMeanwhile) {
  check_a_sweep_spares_a_key_taken_meanwhile(stores());
}

TEST_F(SharedStoreTest, EachKeyGetsOneRequest) { check_each_key_gets_one_request(stores(), 1); }

TEST_F(SharedStoreTest, AKeyWithoutItsRequestCanBeTaken) {
  store(keyed_entry(first, "key"));
  open()->write(
      [&](auto& batch) { batch.erase(DurableStore::Space::records, keys::request(first)); });
  const KeyedRequest found = look_up(reader, "key").value();
  EXPECT_FALSE(found.head);
  JournalEntry entry = keyed_entry(second, "key");
  entry.requests[0].expired_key_row = found.row;
  store(std::move(entry));
  EXPECT_EQ(look_up(reader, "key")->key.request, second);
}

TEST_F(SharedStoreTest, OnlyTheHomeSweepsAndItSweepsAll) {
  {
    Journal follower{open(), 1ms, ServerClock{}, as_follower};
    for (const RequestId id : {first, second}) follower.store(keyed_entry(id, to_string(id), true));
  }
  EXPECT_TRUE(reader.head(first));
  Journal home{open(), 1ms};
  while (reader.head(first) || reader.head(second)) std::this_thread::sleep_for(5ms);
}

TEST_F(SharedStoreTest, AReaderPicksTheCallsOfAPartition) {
  for (const RequestId id : {first, second, of_nobody}) {
    JournalEntry entry = keyed_entry(id, to_string(id));
    entry.new_calls.emplace_back().parent.request = id;
    store(std::move(entry));
  }
  AppStore objects{{1 << 22, 1 << 22, folder}};
  const auto calls = reader.detached_calls(objects, {}, second_partition);
  ASSERT_EQ(calls.size(), 1U);
  EXPECT_EQ(calls[0].parent.request, second);
  EXPECT_EQ(reader.detached_calls(objects, {}).size(), 3U);
}

TEST(Partitions, AnIdTellsItsPartitionShardAndApp) {
  const PartitionId partition = new_partition("app");
  std::set<std::uint64_t> origins;
  for (std::uint32_t shard = 0; shard < shards_in_partition; ++shard) {
    for (const bool is_durable : {false, true}) {
      const RequestId id{origin_in(partition, shard, is_durable), 1};
      EXPECT_EQ(partition_of(id), partition);
      EXPECT_EQ(shard_of(id), shard);
      EXPECT_EQ(tag_of(id), tag_of("app"));
      EXPECT_TRUE(origins.insert(id.origin).second);
    }
  }
}

}  // namespace
}  // namespace sakia::impl::shared_store
