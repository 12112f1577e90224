// One app cannot take a node's store or its collections' memory from the others.
#include "buckets/collections/replication_coordinator.hpp"
#include "buckets/store/app_quota.hpp"
#include "buckets/store/store.hpp"
#include "core/limits.hpp"

#include <gtest/gtest.h>

#include <filesystem>

namespace sakia::impl {
namespace {

class SharedStore : public testing::Test {
 protected:
  std::shared_ptr<AppStore> store_of(const std::string& app) {
    return std::make_shared<AppStore>(budget.for_app(apps_, app));
  }
  /// Takes all that it can get, and returns how many KiB that is.
  std::uint64_t fill(AppStore& store) {
    const std::size_t before = leases.size();
    while (store.has_room(limits::kib)) leases.push_back(store.lease(limits::kib));
    EXPECT_THROW(store.lease(limits::kib), Error);
    return leases.size() - before;
  }

  const StoreBudget budget{limits::mib, limits::mib, std::filesystem::temp_directory_path()};
  std::vector<Lease> leases;

 private:
  const std::shared_ptr<AppQuotas> apps_ = std::make_shared<AppQuotas>(75);
};

TEST_F(SharedStore, EachAppLeavesRoomForTheNext) {
  const auto first = store_of("first"), second = store_of("second"), third = store_of("third");
  EXPECT_EQ(fill(*first), 1536U);
  EXPECT_EQ(fill(*store_of("first")), 0U) << "its versions share its part";
  EXPECT_EQ(fill(*second), 384U);
  EXPECT_EQ(fill(*third), 96U);
  leases.clear();
  EXPECT_EQ(fill(*third), 1536U);
}

TEST_F(SharedStore, ALoneAppTakesAllAndANewcomerStillFindsRoom) {
  store_of("gone");
  const auto lone = store_of("lone");
  EXPECT_EQ(fill(*lone), 2048U);
  EXPECT_EQ(fill(*store_of("new")), 384U);
}

TEST_F(SharedStore, TheSameHoldsForTheRecordsOfObjects) {
  const auto greedy = store_of("greedy"), modest = store_of("modest");
  greedy->budget().census->metadata_bytes += limits::metadata_size * 4 / 5;
  EXPECT_THROW(greedy->make_object({}, {}), Error);
  EXPECT_NO_THROW(modest->make_object({}, {}));
}

/// A replication coordinator of one eventual collection, with a store, and the node 7 as a replica.
class ErasedRows : public testing::Test {
 protected:
  static constexpr NodeId edge{7};

  ErasedRows() { restart(); }

  void restart() {
    const auto catalog =
        std::make_shared<CollectionCatalog>(std::make_shared<Arena>(CollectionBudget{limits::mib}));
    for (const auto& [name, row] : disk) {
      catalog->tables.try_emplace(name.first, catalog->arena).first->second.set(row);
    }
    replication.emplace(catalog, 1, [this] { return now; });
    replication->connect(
        {NodeId{1}, [](NodeId, const Note&) {}, [](auto...) { return Duration{}; }});
    AppSpec spec{.name = "app"};
    spec.collections = {{"notes", false}};
    replication->declare(spec);
  }
  void store(ProposalId id) {
    for (const Edits& edits : replication->release(id)) {
      for (const Row& row : edits.rows) {
        disk[{edits.collection, row.key}] = row;
        if (row.stamp == Stamp{}) disk.erase({edits.collection, row.key});
      }
    }
    replication->settle(id, true);
  }
  static Edits edit(const std::string& key, bool is_put, std::uint64_t time) {
    return {"notes", {{key, is_put ? std::make_shared<std::string>("v") : nullptr, {time, 1}}}};
  }
  void write(const std::string& key, bool is_put, std::uint64_t time) {
    store(replication->propose({edit(key, is_put, time)}).value());
  }
  void hear(Note::ForReplicationCoordinator body) {
    replication->hear(edge, {"notes", 1, std::move(body)});
    for (const ProposalId id : std::exchange(replication->deliveries, {})) store(id);
  }
  [[nodiscard]] const RowTable& table() const {
    return replication->replica_store()->find("notes")->stable;
  }

  Time now{std::chrono::days{1000}};
  std::map<std::pair<std::string, std::string>, Row> disk;
  std::optional<ReplicationCoordinator> replication;
};

TEST_F(ErasedRows, TakeNoRoomWhereNoOlderWriteCanCome) {
  for (std::uint64_t i = 1; i <= 100; ++i) {
    write(std::to_string(i), true, 2 * i);
    write(std::to_string(i), false, 2 * i + 1);
  }
  EXPECT_EQ(table().arena().budget.quota->taken, 0U);
  EXPECT_EQ(disk.size(), 1U);
  restart();
  EXPECT_EQ(table().arena().budget.quota->taken, 0U);
  write("100", true, 1000);
  ASSERT_EQ(disk.size(), 1U);
  EXPECT_TRUE(disk.begin()->second.value);
}

TEST_F(ErasedRows, StayWhileAReplicaIsCopied) {
  hear(note::Join{});
  write("k", false, 5);
  EXPECT_EQ(table().erased().size(), 1U);
  hear(note::Synced{});
  EXPECT_EQ(table().erased().size(), 0U);
}

TEST_F(ErasedRows, StayUntilANodeThatWasAwayHasSentItsWrites) {
  replication->assign("notes", {edge}, NodeId{1});
  hear(note::Join{});
  hear(note::Synced{});
  EXPECT_FALSE(replication->is_live_at("notes", edge)) << "the store must know of it first";
  hear(note::Renew{});
  EXPECT_TRUE(replication->is_live_at("notes", edge));

  replication->on_down(edge);
  write("k", false, 5);
  now += std::chrono::hours{1};
  restart();
  write("other", true, 6);
  hear(note::Deliver{1, {edit("k", true, 4)}});
  EXPECT_FALSE(table().find("k"));
  hear(note::Renew{{}, now - std::chrono::hours{2}});
  EXPECT_EQ(table().erased().size(), 1U);
  now += std::chrono::seconds{3};
  hear(note::Renew{{}, now});
  EXPECT_EQ(table().erased().size(), 0U);

  write("k", false, 7);
  now += std::chrono::days{8};
  write("other", true, 8);
  EXPECT_EQ(table().erased().size(), 0U) << "it is taken to be gone";
}

}  // namespace
}  // namespace sakia::impl
