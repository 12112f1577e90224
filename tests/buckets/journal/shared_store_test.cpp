// Several journals and partitions on one SQLite store.
#include "tests/buckets/journal/shared_store.hpp"

#include <thread>

namespace sakia::impl::shared_store {
namespace {

using testing::ElementsAre;

class SharedStoreTest : public testing::Test {
 protected:
  ~SharedStoreTest() override { std::filesystem::remove_all(folder); }

  [[nodiscard]] Stores stores() const { return {open(), open(), open}; }
  void store(JournalEntry entry) const {
    Journal{open(), 1h, ServerClock{}, false, PartitionFilter::only({})}.store(std::move(entry));
  }
  void sweep(PartitionFilter filter) const {
    const auto disk = open();
    for (Sweeper sweeper{*disk, std::move(filter)}; sweeper.step(Time{1h});) {
    }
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

TEST_F(SharedStoreTest, EachSweepsItsOwnAndOnlyTheHomeDeletedApps) {
  const auto left = [&] {
    std::vector<RequestId> ids{first, second, of_nobody};
    std::erase_if(ids, [&](RequestId id) { return !reader.head(id); });
    return ids;
  };
  for (const RequestId id : {first, second, of_nobody}) store(keyed_entry(id, to_string(id), true));
  const auto home = PartitionFilter::all_but({first_partition, second_partition});
  sweep(PartitionFilter::only({first_partition}));
  EXPECT_THAT(left(), ElementsAre(second, of_nobody));
  sweep(home);
  EXPECT_THAT(left(), ElementsAre(second));

  store({.app = keyed_entry(first, "").app, .deletes_app = true});
  sweep(PartitionFilter::only({first_partition}));
  EXPECT_THAT(left(), ElementsAre(second));
  EXPECT_THAT(reader.deleted_apps(), ElementsAre(app_number));
  sweep(home);
  EXPECT_THAT(left(), ElementsAre());
  EXPECT_THAT(reader.deleted_apps(), ElementsAre());
}

TEST_F(SharedStoreTest, ASweeperForgetsTheChildrenThatItGivesUp) {
  JournalEntry child = keyed_entry(first, "key", true);
  child.requests[0].head.summary.parent = second;
  store(std::move(child));
  const auto disk = open();
  Sweeper sweeper{*disk};
  sweeper.step(Time{1h});
  ASSERT_THAT(sweeper.parents(), ElementsAre(second));
  sweeper.set_swept(PartitionFilter::all_but({first_partition}));
  sweeper.settle({second}, Time{2h});
  EXPECT_TRUE(reader.head(first));
}

TEST_F(SharedStoreTest, AJournalSweepsWhatItIsTold) {
  const auto await_erased = [&](RequestId id) {
    while (reader.head(id)) std::this_thread::sleep_for(5ms);
  };
  for (const RequestId id : {first, second}) store(keyed_entry(id, to_string(id), true));
  Journal journal{open(), 1ms, ServerClock{}, true, PartitionFilter::only({first_partition})};
  await_erased(first);
  EXPECT_TRUE(reader.head(second));
  EXPECT_FALSE(open()->get(DurableStore::Space::records, keys::clock));
  journal.set_swept({});
  await_erased(second);
  EXPECT_TRUE(open()->get(DurableStore::Space::records, keys::clock));
}

TEST_F(SharedStoreTest, AReaderPicksPartitions) {
  for (const RequestId id : {first, second, of_nobody}) {
    JournalEntry entry = keyed_entry(id, to_string(id));
    entry.requests[0].head.summary.kept_size = 1U << id.serial;
    entry.new_calls.emplace_back().parent.request = id;
    store(std::move(entry));
  }
  const auto follower = PartitionFilter::only({second_partition});
  const auto home = PartitionFilter::all_but({second_partition});
  EXPECT_THAT(reader.running(app_number, follower), ElementsAre(second));
  EXPECT_THAT(reader.running(app_number, home), ElementsAre(first, of_nobody));
  EXPECT_EQ(reader.late_size(app_number, follower), 4U);
  EXPECT_EQ(reader.late_size(app_number, home), 2U + 8U);
  AppStore objects{{1 << 22, 1 << 22, folder}};
  const auto calls = reader.detached_calls(objects, {}, follower);
  ASSERT_EQ(calls.size(), 1U);
  EXPECT_EQ(calls[0].parent.request, second);
  EXPECT_EQ(reader.detached_calls(objects, {}, home).size(), 2U);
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
