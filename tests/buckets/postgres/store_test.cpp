// Both durable stores against one model, and what else the one in PostgreSQL does while all is
// well.
#include "core/file.hpp"
#include "tests/buckets/postgres/support.hpp"

#include <algorithm>
#include <array>
#include <future>
#include <map>
#include <set>

namespace sakia::impl::store_test {
namespace {

/// Makes random changes, and knows what they add up to.
class StoreModel {
 public:
  explicit StoreModel(std::uint64_t seed) : random_{seed} {}

  void write_to(DurableStore& store) {
    const State before = state_;
    const bool fails = below(8) == 0;
    try {
      store.write([&](Batch& batch) {
        for (auto left = below(12); left > 0; --left) change(batch);
        if (fails) throw std::range_error{"changed its mind"};
      });
    } catch (const std::range_error&) {
      state_ = before;
    }
  }

  void check(DurableStore& store) {
    const auto space = below(2) == 0 ? records : pieces;
    const auto& values = state_.spaces[space];
    const std::string wanted = key();
    const auto value = values.contains(wanted) ? std::optional{values.at(wanted)} : std::nullopt;
    ASSERT_TRUE(store.get(space, wanted) == value);

    const std::array several{key(), key(), wanted, key()};
    std::vector<std::optional<std::string>> each;
    for (const std::string& one : several) each.push_back(store.get(records, one));
    ASSERT_TRUE(store.get_records(several) == each);

    const auto range = below(3) == 0 ? everything : DurableStore::Range{key(), key()};
    Rows rows;
    if (range.from < range.before) {
      rows.assign(values.lower_bound(range.from), values.lower_bound(range.before));
    }
    const auto order = below(2) == 0 ? rising : falling;
    if (order == falling) std::reverse(rows.begin(), rows.end());
    const std::size_t most = below(2) == 0 ? 1 + below(40) : SIZE_MAX;
    rows.resize(std::min(rows.size(), most));
    ASSERT_TRUE(rows_of(store, space, range, order, most) == rows);

    for (const auto& [name, object] : state_.objects) {
      if (below(4) != 0) continue;
      ASSERT_TRUE(object_in(store, {name[0], name[1], name[2]}) == object);
    }
  }

 private:
  struct State {
    std::map<DurableStore::Space, std::map<std::string, std::string>> spaces;
    /// With those that were erased.
    std::map<std::array<std::string, 3>, std::optional<WholeObject>> objects;
  };

  std::uint64_t below(std::uint64_t end) { return random_() % end; }

  /// Of bytes that sort differently if they are signed. Some end around the length that an index
  /// entry holds, and some far beyond it.
  std::string key(std::size_t longest = 3) {
    std::string text(below(longest + 1), '\0');
    for (char& one : text) one = "\0(1\x80\xff"[below(5)];
    if (longest == 1 || below(3) != 0) return text;
    constexpr std::array<std::size_t, 4> starts{2045, 2046, 2047, 70'000};
    return pattern(starts.at(below(4)), 0) + text;
  }

  std::string bytes(bool may_be_large) {
    constexpr std::array<std::size_t, 6> edges{2000, 9000, mib - 1, mib, mib + 1, 5 * mib};
    return pattern(may_be_large && below(20) == 0 ? edges.at(below(6)) : below(40), random_());
  }

  void change(Batch& batch) {
    const auto space = below(2) == 0 ? records : pieces;
    auto& values = state_.spaces[space];
    const std::string first = key();
    const auto kind = below(40);
    if (kind < 27) {
      batch.put(space, first, values[first] = bytes(true));
    } else if (kind < 32) {
      batch.erase(space, first);
      values.erase(first);
    } else if (kind < 34) {
      const std::string before = below(2) == 0 ? key() : first + '\x81';
      batch.erase(space, DurableStore::Range{first, before});
      std::erase_if(values, [&](auto& row) { return row.first >= first && row.first < before; });
    } else if (kind < 38) {
      const std::array name{key(1), std::string(below(2), '1'), std::string(below(2), '1')};
      const auto time = below(2) == 0 ? std::nullopt : std::optional{Time{Duration{random_()}}};
      const WholeObject& object = state_.objects[name].emplace(first, time, bytes(true));
      batch.put({{name[0], name[1], name[2]}, {first, time}, std::get<2>(object)});
    } else {
      const std::string app = key(1);
      batch.erase_objects(app);
      for (auto& [name, object] : state_.objects) {
        if (name[0] == app) object.reset();
      }
    }
  }

  std::mt19937_64 random_;
  State state_;
};

void follow_model(const std::function<std::unique_ptr<DurableStore>()>& open) {
  StoreModel model{7};
  for (int round = 0; round < 3; ++round) {
    const auto store = open();
    for (int step = 0; step < 50; ++step) {
      ASSERT_NO_FATAL_FAILURE(model.check(*store)) << round << ' ' << step;
      model.write_to(*store);
    }
  }
}

TEST(SqliteStoreTest, FollowsTheModel) {
  const Scratch scratch;
  follow_model([&] { return open_sqlite_store(scratch.path); });
}

TEST_F(PostgresTest, FollowsTheModelThroughKillsAndLeavesNothing) {
  follow_model([&] {
    server.restart();
    return writer();
  });
  writer()->write([](Batch& batch) {
    for (const auto space : {records, pieces}) batch.erase(space, everything);
    batch.erase_objects("");
    for (const char app : "(1\x80\xff") batch.erase_objects({&app, 1});
  });
  EXPECT_EQ(sql("SELECT count(*) FROM sakia.rows"), "0");
  EXPECT_EQ(sql("SELECT count(*) FROM sakia.chunks"), "0");
}

TEST_F(PostgresTest, ScansPageThroughLongKeysAndLargeValues) {
  const auto store = writer();
  std::map<std::string, std::string> all;
  for (int i = 0; i < 300; ++i) {
    all[pattern(3000, i % 3) + std::to_string(i)] = pattern(i % 20 == 0 ? mib : 10, i);
  }
  store->write([&](Batch& batch) {
    for (const auto& [key, value] : all) batch.put(pieces, key, value);
  });
  EXPECT_TRUE(rows_of(*store, pieces, everything) == Rows(all.begin(), all.end()));
  EXPECT_TRUE(rows_of(*store, pieces, everything, falling) == Rows(all.rbegin(), all.rend()));
}

TEST_F(PostgresTest, PlansMadeForEmptyTablesReadOnlyTheRowsThatTheyNeed) {
  std::ignore = writer();
  sql("VACUUM ANALYZE");
  auto store = writer();
  const auto touch = [&](int i) {
    const std::string key = std::to_string(i);
    store->write([&](Batch& batch) {
      batch.put(records, key + "a", "replaced");
      batch.erase(records, key + "b");
      batch.erase(records, DurableStore::Range{key + "c", key + "d"});
    });
    store->get(records, key + "a");
    store->get_records(std::array{key + "a", key + "d"});
    for (const auto order : {rising, falling}) rows_of(*store, records, {"1", "9"}, order, 1);
  };
  touch(0);
  store->write([](Batch& batch) {
    for (int i = 0; i < 20'000; ++i) batch.put(records, std::to_string(i / 4) + "abcd"[i % 4], "");
  });
  for (int i = 1; i <= 10; ++i) touch(400 * i);
  store.reset();
  // A session reports its counts as it ends.
  const auto count = [&](const std::string& what, const std::string& view) {
    return std::stoi(sql("SELECT " + what + " FROM " + view + " WHERE relname = 'rows'"));
  };
  ASSERT_TRUE(eventually([&] { return count("n_tup_del", "pg_stat_user_tables") == 20; }));
  EXPECT_EQ(count("seq_tup_read", "pg_stat_user_tables"), 0);
  EXPECT_LT(count("idx_tup_read", "pg_stat_user_indexes"), 2000);
  EXPECT_EQ(sql("SELECT n_tup_upd - n_tup_hot_upd FROM pg_stat_user_tables "
                "WHERE relname = 'partitions'"),
            "0");
}

TEST_F(PostgresTest, ReadersSeeAllOfALargeBatchOrNone) {
  const auto store = writer();
  const auto put = [&](const std::string& bytes, const std::function<void()>& meanwhile) {
    store->write([&](Batch& batch) {
      batch.put(records, "size", std::to_string(bytes.size()));
      batch.put({{"a", "b", "c"}, {}, bytes});
      meanwhile();
    });
  };
  const auto other = reader();
  put(pattern(9 * mib, 0), [&] { EXPECT_EQ(other->get(records, "size"), std::nullopt); });
  std::string bytes;
  other->get({"a", "b", "c"}, [&](std::uint64_t size) {
    put(pattern(2 * mib, 1), [] {});
    bytes.resize(size);
    return std::span{bytes};
  });
  EXPECT_TRUE(bytes == pattern(9 * mib, 0));
  EXPECT_EQ(sql("SELECT count(*) FROM sakia.chunks"), "2");
}

TEST_F(PostgresTest, ASnapshotShowsAllAppsAtOneMoment) {
  const PostgresDatabase live = database();
  const auto first = live.open_writer("first", 7);
  first->write([](Batch& batch) {
    batch.put({{"first", "bucket", "small"}, {}, "x"});
    batch.put({{"first", "bucket", "large"}, {}, pattern(2 * mib, 0)});
  });
  const PostgresDatabase then = live.snapshot();
  first->write([](Batch& batch) { batch.erase_objects("first"); });
  put_record(*live.open_writer("second", 1), "key", "of another app");
  live.set_unfinished_command("sakia restore");

  ASSERT_EQ(then.stores().size(), 1);
  EXPECT_EQ(then.stores()[0].epoch, 7);
  EXPECT_EQ(live.stores().at(1).app, "second");
  EXPECT_EQ(first->get(records, "key"), std::nullopt);
  EXPECT_EQ(then.unfinished_command(), "");
  EXPECT_EQ(live.unfinished_command(), "sakia restore");
  std::set<std::string> objects;
  const auto old = then.open_reader("first");
  old->list_objects([&](const auto& name) { objects.insert(std::get<2>(*object_in(*old, name))); });
  EXPECT_TRUE(objects == (std::set<std::string>{"x", pattern(2 * mib, 0)}));
  const PostgresDatabase another{{server.connection_string()}, "another"};
  EXPECT_THAT(another.stores(), testing::IsEmpty());
  EXPECT_FALSE(another.has_store("first"));
}

TEST_F(PostgresTest, ManyAppsShareFewConnections) {
  sql("CREATE ROLE node LOGIN CONNECTION LIMIT 3");
  sql("CREATE SCHEMA sakia AUTHORIZATION node");
  const PostgresDatabase shared{{server.connection_string() + " user=node", {}, 1min, 3}, "test"};
  std::vector<std::future<void>> apps;
  for (int i = 0; i < 24; ++i) {
    apps.push_back(std::async(std::launch::async, [&, name = std::to_string(i)] {
      const auto store = shared.open_writer(name, 1);
      for (int turn = 0; turn < 5; ++turn) put_record(*store, "key", name);
      EXPECT_EQ(store->get(records, "key"), name);
    }));
  }
  for (auto& app : apps) app.get();
  EXPECT_THAT(read_file(scratch.path / "postgres/log"), testing::Not(testing::HasSubstr("ERROR")));
  EXPECT_THAT(read_file(scratch.path / "postgres/log"),
              testing::Not(testing::HasSubstr("too many")));
}

}  // namespace
}  // namespace sakia::impl::store_test
