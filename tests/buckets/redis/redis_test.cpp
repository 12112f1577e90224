// Both durable stores against one model, and the one in Redis through faults of a real server.
#include "buckets/journal/journal.hpp"
#include "buckets/journal/reader.hpp"
#include "buckets/journal/redis/redis_store.hpp"
#include "buckets/journal/redis/session.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "tests/support/local_servers.hpp"

#include <atomic>
#include <fstream>
#include <future>
#include <map>
#include <random>
#include <tuple>

namespace sakia::impl {
namespace {

using enum DurableStore::Space;
using enum DurableStore::Order;
using Batch = DurableStore::Batch;
using Rows = std::vector<std::pair<std::string, std::string>>;
using limits::mib;

const DurableStore::Range everything{"", "\xff\xff\xff\xff\xff"};

/// No two of its stretches of 4 KiB are alike.
std::string pattern(std::size_t size, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::string bytes(size, '\0');
  for (std::size_t at = 0; at < size; at += at < 32 ? 1 : 499) {
    bytes[at] = static_cast<char>(random());
  }
  return bytes;
}

Rows rows_of(DurableStore& store, DurableStore::Space space, const DurableStore::Range& range,
             DurableStore::Order order = rising, std::size_t most = SIZE_MAX) {
  Rows rows;
  store.scan(space, range, order, [&](std::string_view key, std::string_view value) {
    rows.emplace_back(key, value);
    return rows.size() < most;
  });
  return rows;
}

using WholeObject = std::tuple<std::string, std::optional<Time>, std::string>;

std::optional<WholeObject> object_in(DurableStore& store, const DurableStore::Name& name) {
  std::string bytes;
  const auto details = store.get(name, [&](std::uint64_t size) {
    bytes.resize(size);
    return std::span{bytes};
  });
  if (!details) return std::nullopt;
  return WholeObject{details->group, details->event_time, std::move(bytes)};
}

void put_record(DurableStore& store, const std::string& key, const std::string& value) {
  store.write([&](Batch& batch) { batch.put(records, key, value); });
}

class RedisTest : public testing::Test {
 protected:
  std::unique_ptr<RedisStore> writer(std::uint64_t epoch = 1) {
    return open_redis_writer(settings, "app", epoch);
  }
  std::unique_ptr<RedisStore> reader() { return open_redis_reader(settings, "app"); }

  /// A writer that gives up soon, so a busy disk must not hold it up.
  std::unique_ptr<RedisStore> hasty_writer(Duration patience = 600ms) {
    ask({"CONFIG", "SET", "appendfsync", "no"});
    return open_redis_writer({.address = server.address(), .patience = patience}, "app", 1);
  }

  redis::Reply ask(std::initializer_list<std::string_view> command) {
    const Duration deadline = uptime() + 20s;
    redis::Reply reply = redis::Connection{server.address(), {}, deadline}.call(command, deadline);
    EXPECT_NE(reply->type, REDIS_REPLY_ERROR) << redis::text_of(*reply);
    return reply;
  }

  /// How often Redis has run a command, from scripts too.
  int calls_of(const std::string& command) {
    const std::string stats{redis::text_of(*ask({"INFO", "commandstats"}))};
    const std::string label = "cmdstat_" + command + ":calls=";
    const auto at = stats.find(label);
    return at == std::string::npos ? 0 : std::stoi(stats.substr(at + label.size()));
  }

  long long garbage() {
    return ask({"EXISTS", "app:chunks", "app:staged", "app:log", "app:trash"})->integer;
  }

  Scratch scratch;
  // Its limits on a string and on a client's input are far below the sizes that are written.
  LocalServer server{
      LocalServer::Kind::redis,
      scratch.path / "redis",
      {.arguments = {"--proto-max-bulk-len", "5mb", "--client-query-buffer-limit", "8mb"}}};
  RedisSettings settings{server.address()};
};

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

  /// Of bytes that mean something to Redis, or sort differently if they are signed.
  std::string key(std::size_t longest = 3) {
    std::string text(below(longest + 1), '\0');
    for (char& one : text) one = "\0(1\x80\xff"[below(5)];
    return text;
  }

  std::string bytes(bool may_be_large) {
    constexpr std::array<std::size_t, 6> edges{16384, 16385, mib - 1, mib, mib + 1, 5 * mib};
    return pattern(may_be_large && below(20) == 0 ? edges.at(below(6)) : below(40), random_());
  }

  void change(Batch& batch) {
    const auto space = below(2) == 0 ? records : pieces;
    auto& values = state_.spaces[space];
    const std::string first = key();
    const auto kind = below(40);
    if (kind < 27) {
      batch.put(space, first, values[first] = bytes(space == pieces));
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

TEST_F(RedisTest, FollowsTheModelThroughKillsAndLeavesNothing) {
  follow_model([&] {
    server.restart();
    return writer();
  });
  writer()->write([](Batch& batch) {
    for (const auto space : {records, pieces}) batch.erase(space, everything);
    batch.erase_objects("");
    for (const char app : "(1\x80\xff") batch.erase_objects({&app, 1});
  });
  EXPECT_EQ(ask({"DBSIZE"})->integer, 2);  // `meta` and `past`.
}

TEST_F(RedisTest, AUsualBatchIsOneCommand) {
  const auto store = writer();
  const int before = calls_of("evalsha");
  store->write([](Batch& batch) {
    for (int i = 0; i < 1000; ++i) batch.put(records, std::to_string(i), pattern(900, i));
    batch.put(pieces, "piece", pattern(mib, 0));
    batch.erase(records, DurableStore::Range{"1", "2"});
  });
  EXPECT_EQ(calls_of("evalsha"), before + 1);
}

TEST_F(RedisTest, ReadersSeeAllOfALargeBatchOrNone) {
  const auto store = writer();
  const std::array objects{pattern(12 * mib + 1, 0), pattern(11 * mib, 1)};
  const auto fill = [&](int version) {
    store->write([&](Batch& batch) {
      batch.put(records, "first", std::to_string(version));
      batch.erase(pieces, everything);
      batch.put({{"app", "bucket", "key"}, {}, objects.at(version % 2)});
      for (int i = 0; i < 9000; ++i) batch.put(pieces, std::to_string(i + version), "x");
      batch.put(records, "last", std::to_string(version));
    });
  };
  fill(0);
  auto writing = std::async(std::launch::async, [&] {
    for (int version = 1; version <= 3; ++version) fill(version);
  });
  const auto other = reader();
  for (int turn = 0; writing.wait_for(0s) != std::future_status::ready; ++turn) {
    const Rows ends = rows_of(*other, records, everything);
    ASSERT_EQ(ends.at(0).second, ends.at(1).second);
    if (turn % 20 != 0) continue;
    const auto bytes = std::get<2>(object_in(*other, {"app", "bucket", "key"}).value());
    ASSERT_TRUE(bytes == objects[0] || bytes == objects[1]);
  }
  writing.get();
  EXPECT_EQ(rows_of(*other, pieces, everything, falling).size(), 9000);
  EXPECT_EQ(ask({"HLEN", "app:chunks"})->integer, 11);
}

TEST_F(RedisTest, AReadStartsAgainIfItsObjectIsReplaced) {
  const auto store = writer();
  const auto put = [&](const std::string& bytes) {
    store->write([&](Batch& batch) { batch.put({{"a", "b", "c"}, {}, bytes}); });
  };
  put(pattern(3 * mib, 0));
  std::string bytes;
  reader()->get({"a", "b", "c"}, [&](std::uint64_t size) {
    if (bytes.empty()) put(pattern(2 * mib, 1));
    bytes.resize(size);
    return std::span{bytes};
  });
  EXPECT_TRUE(bytes == pattern(2 * mib, 1));
}

TEST_F(RedisTest, AReaderFinishesABatchWhoseWriterIsGone) {
  const auto store = writer();
  store->write([](Batch& batch) {
    for (int i = 0; i < 10'000; ++i) batch.put(records, std::to_string(i), "");
  });
  const std::string me{redis::text_of(*ask({"HGET", "app:meta", "writer"}))};
  const auto page = "r\0\0\0\0\0\0\0\0\1\xff"s;  // It erases all records.
  const std::string run = me + std::string(16, '\0');
  redis::Session by_hand{settings, "app"};
  ASSERT_EQ(by_hand.run({"part", "1", me, "2", "1", "0", "1", "0", page, run})[0], "more");
  server.restart();
  ASSERT_GT(ask({"HLEN", "app:records"})->integer, 0);
  EXPECT_THAT(rows_of(*reader(), records, everything), testing::IsEmpty());
  EXPECT_EQ(garbage(), 0);
}

TEST_F(RedisTest, ALaterWriterFencesAnEarlierOne) {
  const auto old = writer(9);
  put_record(*old, "key", "old");
  const auto next = writer(10);
  EXPECT_THAT([&] { put_record(*old, "key", "late"); }, fails_with<Fenced>("of epoch 10; this"));
  EXPECT_THROW(writer(9), Fenced);
  EXPECT_THROW(put_record(*reader(), "key", "reader"), UsageError);
  server.restart();
  EXPECT_THROW(put_record(*old, "key", "late"), Fenced);
  EXPECT_EQ(next->get(records, "key"), "old");
  put_record(*next, "key", "next");

  EXPECT_EQ(open_redis_writer(settings, "app:", 1)->get(records, "key"), std::nullopt);
  const auto same = writer(10);
  EXPECT_THROW(put_record(*next, "key", "late"), Fenced);
  EXPECT_EQ(same->get(records, "key"), "next");
}

TEST_F(RedisTest, ALaterWriterRemovesWhatWasStaged) {
  const auto store = writer(1);
  const auto fill = [&](Batch& batch) {
    batch.put(records, "key", "value");
    batch.put({{"a", "b", "c"}, {}, pattern(9 * mib, 0)});
    ASSERT_EQ(garbage(), 2);
    writer(2);
    ASSERT_EQ(garbage(), 0);
  };
  EXPECT_THROW(store->write(fill), Fenced);
  EXPECT_EQ(garbage(), 0);
  EXPECT_EQ(store->get(records, "key"), std::nullopt);
}

TEST_F(RedisTest, ABatchOutlivesARestartInItsMiddle) {
  const auto store = writer();
  const std::string bytes = pattern(9 * mib, 0);
  store->write([&](Batch& batch) {
    batch.put({{"a", "b", "c"}, {}, bytes});
    server.restart();
    EXPECT_EQ(object_in(*reader(), {"a", "b", "c"}), std::nullopt);
    batch.put({{"a", "b", "d"}, {}, bytes});
  });
  for (const char* key : {"c", "d"}) {
    EXPECT_TRUE(std::get<2>(object_in(*store, {"a", "b", key}).value()) == bytes);
  }
}

TEST_F(RedisTest, ABatchWhoseAnswerIsLateIsAppliedOnce) {
  const auto store = hasty_writer(1600ms);
  const int scripts = calls_of("evalsha");
  freeze(pid_of(server));
  auto writing = std::async(std::launch::async, [&] { put_record(*store, "key", "value"); });
  std::this_thread::sleep_for(1s);
  thaw(pid_of(server));
  writing.get();
  EXPECT_EQ(calls_of("evalsha"), scripts + 2);
  EXPECT_EQ(calls_of("zadd"), 1);
  put_record(*store, "key", "next");
}

TEST_F(RedisTest, ABatchThatCameJustBeforeALaterWriterCounts) {
  const auto store = hasty_writer(1600ms);
  redis::Session next{settings, "app"};
  next.run({"tidy"});
  store->get(records, "key");  // Else Redis may still have `next` first among its ready clients.
  freeze(pid_of(server));
  auto writing = std::async(std::launch::async, [&] { put_record(*store, "key", "value"); });
  std::this_thread::sleep_for(500ms);
  auto opening = std::async(std::launch::async, [&] {
    next.run({"open", "00000000000000000002", "0123456789abcdef"});
  });
  std::this_thread::sleep_for(500ms);
  thaw(pid_of(server));
  writing.get();
  EXPECT_EQ(store->get(records, "key"), "value");
  EXPECT_THROW(put_record(*store, "key", "late"), Fenced);
}

TEST_F(RedisTest, AnUnknownOutcomeIsFoundOutLater) {
  const auto store = hasty_writer();
  freeze(pid_of(server));
  EXPECT_THROW(put_record(*store, "key", "arrives"), OutcomeUnknown);
  thaw(pid_of(server));
  ASSERT_TRUE(eventually([&] { return reader()->get(records, "key") == "arrives"; }));
  // A caller that took it for a failure must not write the same again.
  EXPECT_THROW(put_record(*store, "again", ""), OutOfStep);
  EXPECT_TRUE(store->settle());
  put_record(*store, "other", "");
  EXPECT_TRUE(store->settle());

  freeze(pid_of(server));
  EXPECT_THROW(put_record(*store, "key", "is lost"), OutcomeUnknown);
  server.restart();
  ask({"CONFIG", "SET", "appendfsync", "no"});
  EXPECT_FALSE(store->settle());
  put_record(*store, "other", "more");
  EXPECT_EQ(rows_of(*store, records, everything), (Rows{{"key", "arrives"}, {"other", "more"}}));
}

TEST_F(RedisTest, ABatchThatWasNeverSentIsAPlainFailure) {
  const auto store = hasty_writer();
  server.kill();
  try {
    put_record(*store, "key", "value");
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), testing::StartsWith("cannot use the store \"app\" in Redis at 127."));
  }
  server.restart();
  put_record(*store, "other", "");
  EXPECT_EQ(store->get(records, "key"), std::nullopt);
}

TEST_F(RedisTest, ATornFileLosesAWholeBatchAndItsWriterHearsOfIt) {
  const auto store = writer();
  put_record(*store, "kept", "");
  store->write([](Batch& batch) {
    for (const char* key : {"a", "b", "c"}) batch.put(records, key, pattern(500, 0));
  });
  server.kill();
  const auto file = scratch.path / "redis/appendonlydir/appendonly.aof.1.incr.aof";
  std::filesystem::resize_file(file, std::filesystem::file_size(file) - 300);
  server.restart();
  EXPECT_THROW(put_record(*store, "next", ""), OutOfStep);
  EXPECT_EQ(rows_of(*writer(), records, everything), (Rows{{"kept", ""}}));
}

TEST_F(RedisTest, WhatIsWrittenAfterATornFileSurvivesTheNextRestart) {
  ask({"EVAL", "redis.call('SET', 'a', '1') redis.call('SET', 'b', '2')", "0"});
  server.kill();
  const auto file = scratch.path / "redis/appendonlydir/appendonly.aof.1.incr.aof";
  std::filesystem::resize_file(file, std::filesystem::file_size(file) - 20);
  server.restart();
  ask({"SET", "later", "3"});
  server.restart();
  EXPECT_EQ(ask({"EXISTS", "a"})->integer, 0);
  EXPECT_EQ(ask({"EXISTS", "later"})->integer, 1);
}

TEST_F(RedisTest, ATornFileThatIsDueForARewriteStillOpens) {
  for (const char* name : {"a", "b", "c", "d", "e"}) {  // A rewrite would race with the restart.
    const auto folder = scratch.path / name;
    LocalServer eager{
        LocalServer::Kind::redis, folder, {.arguments = {"--auto-aof-rewrite-min-size", "1"}}};
    eager.kill();
    std::ofstream{folder / "appendonlydir/appendonly.aof.1.incr.aof", std::ios::app}
        << "*3\r\n$3\r\nSET\r\n$1\r\na\r\n$200\r\n"
        << std::string(200, 'x') << "\r\n*1\r\n$5\r\nMULTI\r\n*3\r\n$3\r\nSE";
    eager.restart();
    EXPECT_THAT(read_file(folder / "log"), testing::HasSubstr("Revert incomplete MULTI"));
  }
}

TEST_F(RedisTest, AFullRedisRefusesWholeBatchesButErases) {
  const auto store = writer();
  ask({"CONFIG", "SET", "maxmemory", "24mb"});
  const auto put = [&](std::size_t size) {
    store->write([&](Batch& batch) {
      batch.put(records, "size", std::to_string(size));
      batch.put({{"a", "b", "c"}, {}, pattern(size, 0)});
    });
  };
  EXPECT_THAT([&] { put(40 * mib); }, fails_with("it is full"));
  EXPECT_EQ(garbage(), 0);
  put(2 * mib);
  ask({"CONFIG", "SET", "maxmemory", "1"});
  EXPECT_THAT([&] { put(1); }, fails_with("it is full"));
  EXPECT_EQ(reader()->get(records, "size"), std::to_string(2 * mib));
  writer(2)->write([](Batch& batch) {
    batch.put(records, "deleted", "");
    batch.erase_objects("a");
  });
  EXPECT_EQ(garbage(), 0);
}

TEST_F(RedisTest, RefusesWhatMayLoseData) {
  const auto store = writer();
  EXPECT_THAT(store->durability(), testing::EndsWith("survive a power cut"));
  ask({"CONFIG", "SET", "appendfsync", "everysec"});
  EXPECT_THAT(reader()->durability(), testing::HasSubstr("can lose the last 2 s"));
  ask({"HSET", "app:meta", "format", "2"});
  EXPECT_THAT([&] { reader(); }, fails_with("use a newer Sakia"));
  ask({"CONFIG", "SET", "maxmemory-policy", "allkeys-lru"});
  EXPECT_THAT([&] { writer(); }, fails_with("may evict"));
  ask({"CONFIG", "SET", "appendonly", "no"});
  ask({"CLIENT", "KILL", "TYPE", "normal"});
  EXPECT_THAT([&] { put_record(*store, "key", ""); }, fails_with("appendonly yes"));
  settings.address = "redis://" + server.address();
  EXPECT_THAT([&] { reader(); }, fails_with<UsageError>("HOST:PORT"));
}

TEST_F(RedisTest, LogsInAsAUserWithFewRights) {
  ask({"ACL", "SETUSER", "node", "on", ">two words", "~app:*", "+@read", "+@write", "+@scripting",
       "+info"});
  settings.access = {"node", "two words"};
  put_record(*writer(), "key", "value");
  EXPECT_THAT(reader()->durability(), testing::HasSubstr("does not tell"));
  ask({"ACL", "SETUSER", "node", "-zrem"});
  EXPECT_THAT([&] { writer(); }, fails_with("must be allowed ZREM"));
  settings.access.password = "wrong";
  EXPECT_THAT([&] { reader(); }, fails_with("check the user and the password"));
}

TEST(RedisTlsTest, BothSidesShowCertificates) {
  const Scratch scratch;
  const TlsFiles ours = scratch.certificate("ours");
  const TlsFiles other = scratch.certificate("other");
  LocalServer server{LocalServer::Kind::redis, scratch.path / "redis", {.tls = ours}};
  const auto store = open_redis_writer({server.address(), {.tls = ours}}, "app", 1);
  server.restart();
  put_record(*store, "key", pattern(6 * mib, 0));
  EXPECT_TRUE(store->get(records, "key") == pattern(6 * mib, 0));

  const auto open = [&](const TlsFiles& tls) {
    open_redis_reader({server.address(), {.tls = tls}, 300ms}, "app");
  };
  EXPECT_THROW(open({ours.authority}), Error);
  EXPECT_THROW(open({other.authority, ours.certificate, ours.key}), Error);
}

TEST_F(RedisTest, AJournalLosesNothingWhileRedisIsKilled) {
  const auto app = std::make_shared<AppSlot>(AppSlot{AppNumber{1}, "app"});
  Journal journal{writer(), 1h};
  std::atomic<int> stored = 0;
  for (std::uint64_t serial = 0; serial < 600; ++serial) {
    const RequestHead head{.summary = {.id = {1, serial}}, .app = app->number};
    journal.add({.app = app,
                 .requests = {{head, {}, std::make_shared<Blobs>()}},
                 .done = [&](const std::string& error) { stored += error.empty() ? 1 : 0; }});
    std::this_thread::sleep_for(100us);
    if (serial % 200 == 100) server.restart();
  }
  ASSERT_TRUE(eventually([&] { return stored == 600; }));
  EXPECT_EQ(JournalReader{[&] { return reader(); }}.running(app->number).size(), 600);
}

}  // namespace
}  // namespace sakia::impl
