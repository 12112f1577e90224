// Persisted objects and records in SQLite.
#include <sakia/error.hpp>
#include "buckets/durable_store.hpp"
#include "buckets/journal/sqlite/sqlite.hpp"
#include "core/file.hpp"
#include "core/limits.hpp"
#include "tests/support/in_folder.hpp"

#include <gmock/gmock.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SqliteStore : public InFolder {
 protected:
  static void put_all(DurableStore& store, std::initializer_list<DurableStore::Write> objects) {
    store.write([&](DurableStore::Batch& batch) {
      for (const DurableStore::Write& object : objects) batch.put(object);
    });
  }

  static void put(DurableStore& store, std::string_view key, std::string_view bytes) {
    put_all(store, {{{"app", "bucket", key}, {}, bytes}});
  }

  std::optional<std::string> get(DurableStore& store, std::string_view key) {
    std::string bytes;
    details = store.get({"app", "bucket", key}, [&](std::uint64_t size) {
      bytes.resize(size);
      return std::span{bytes};
    });
    return details ? std::optional{std::move(bytes)} : std::nullopt;
  }

  void execute(const std::string& sql) const { sqlite::Database{file, 1s}.execute(sql.c_str()); }

  void expect_refusal(const char* reason) const {
    const std::string before = read_file(file);
    EXPECT_THAT([&] { open_sqlite_store(folder); }, ThrowsMessage<Error>(HasSubstr(reason)));
    EXPECT_EQ(read_file(file), before);
  }

  /// Runs `work` in a child process, which exits with 0 unless it throws.
  static pid_t start(const std::function<void()>& work) {
    const pid_t child = ::fork();
    if (child != 0) return child;
    try {
      work();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      ::_exit(1);
    }
    ::_exit(0);
  }

  static int status_of(pid_t child) {
    int status = -1;
    ::waitpid(child, &status, 0);
    return status;
  }

  const fs::path file = folder / "objects.sqlite";
  std::optional<DurableStore::Details> details;
};

TEST_F(SqliteStore, KeepsTheLatestOfEachNameAcrossRuns) {
  const fs::path nested = folder / "not" / "yet";
  put_all(*open_sqlite_store(nested),
          {{{"app", "bucket", "k"}, {"old", Time{1s}}, "first, and longer"},
           {{"app", "bucket", "k"}, {"g\0h"s, Time{-5ns}}, "second"},
           {{"app", "bucket", "k\0'; --"sv}, {}, "\0\xff"sv},
           {{"app", "bucket", {}}, {}, {}},
           {{"other", "bucket", "k"}, {}, "of another app"},
           {{"app", "other", "k"}, {}, "of another bucket"}});
  const auto store = open_sqlite_store(nested);
  ASSERT_EQ(get(*store, "k"), "second");
  EXPECT_EQ(details->group, "g\0h"s);
  EXPECT_EQ(details->event_time, Time{-5ns});
  ASSERT_EQ(get(*store, "k\0'; --"sv), "\0\xff"s);
  EXPECT_EQ(details->event_time, std::nullopt);
  EXPECT_EQ(get(*store, ""), "");
  EXPECT_EQ(get(*store, "K"), std::nullopt);
  EXPECT_EQ(fs::status(nested).permissions(), fs::perms::owner_all);
}

TEST_F(SqliteStore, KeepsSizesAroundAChunk) {
  std::string bytes(2 * limits::mib + 1, '\0');
  std::ranges::generate(bytes, std::mt19937{3});
  const auto store = open_sqlite_store(folder);
  for (const auto size : {bytes.size(), limits::mib, limits::mib - 1, limits::mib + 1}) {
    put(*store, "k", bytes.substr(0, size));
    EXPECT_TRUE(get(*store, "k") == bytes.substr(0, size)) << size;
  }
}

#ifndef __SANITIZE_ADDRESS__  // It takes long there, and shows nothing new.
TEST_F(SqliteStore, KeepsMoreThanSqliteCanInLittleMemory) {
  std::string bytes;
  bytes.resize(1'001'000'000, '.');
  for (std::size_t at = 0; at < bytes.size(); at += 99'991) bytes[at] = static_cast<char>(at);
  const auto store = open_sqlite_store(folder);
  sqlite3_memory_highwater(1);
  put(*store, "large", bytes);
  EXPECT_TRUE(get(*store, "large") == bytes);
  EXPECT_THAT(sqlite3_memory_highwater(0),
              testing::AllOf(testing::Gt(limits::mib), testing::Lt(16 * limits::mib)));
}
#endif

TEST_F(SqliteStore, ReadsVersion1) {
  execute(read_file(SAKIA_SOURCE_DIR "/tests/buckets/journal/objects-version-1.sql"));
  const auto store = open_sqlite_store(folder);
  ASSERT_EQ(get(*store, "\0\xff"sv), "hello world");
  EXPECT_EQ(details->group, "group");
  EXPECT_EQ(details->event_time, Time{1500ms});
  EXPECT_EQ(get(*store, ""), "");
  put(*store, "", "new");
  EXPECT_EQ(get(*store, ""), "new");
  store->write([](auto& batch) { batch.put(DurableStore::Space::records, "key", "value"); });
  EXPECT_EQ(open_sqlite_store(folder)->get(DurableStore::Space::records, "key"), "value");
  EXPECT_EQ((sqlite::Database{file, 1s}.number("PRAGMA user_version")), 2);
}

TEST_F(SqliteStore, KeepsValuesInOrderAndInOneBatchWithObjects) {
  using enum DurableStore::Space;
  const auto store = open_sqlite_store(folder);
  const auto keys = [&](DurableStore::Space space, DurableStore::Order order) {
    std::string all;
    store->scan(space, {"a", "\xff"}, order, [&](std::string_view key, std::string_view value) {
      all.append(key).append(value);
      return true;
    });
    return all;
  };
  store->write([](DurableStore::Batch& batch) {
    for (const auto* key : {"\x80", "b", "a", "\xff", "c", "d"}) batch.put(records, key, "1");
    batch.put(records, "a", "2");
    batch.put(pieces, "a", "3");
    batch.erase(records, DurableStore::Range{"b", "d"});
    batch.put({{"app", "bucket", "k"}, {}, "bytes"});
  });
  const auto fail_late = [](DurableStore::Batch& batch) {
    batch.erase(records, "a");
    batch.erase_objects("app");
    throw Fatal{"no"};
  };
  EXPECT_THROW(store->write(fail_late), Fatal);
  EXPECT_EQ(keys(records, DurableStore::Order::rising), "a2d1\2001");
  EXPECT_EQ(keys(records, DurableStore::Order::falling), "\2001d1a2");
  EXPECT_EQ(keys(pieces, DurableStore::Order::rising), "a3");
  EXPECT_EQ(get(*store, "k"), "bytes");
  store->write([](DurableStore::Batch& batch) { batch.erase_objects("app"); });
  EXPECT_EQ(get(*store, "k"), std::nullopt);
}

TEST_F(SqliteStore, LeavesAloneWhatItCannotRead) {
  open_sqlite_store(folder);
  execute("PRAGMA user_version = 3");
  expect_refusal("has version 3, and this Sakia knows only versions 1 to 2");
  execute("PRAGMA application_id = 0; PRAGMA journal_mode = DELETE");
  expect_refusal("database of another program");
  replace_file(file, std::string(5000, 'x'));
  expect_refusal("not a database");
  EXPECT_THAT([&] { open_sqlite_store(file / "x"); },
              ThrowsMessage<Error>(HasSubstr("--data-dir")));
}

TEST_F(SqliteStore, ReportsMissingBytesAndGoesOn) {
  const auto store = open_sqlite_store(folder);
  put(*store, "k", std::string(3 * limits::mib, 'x'));
  execute("DELETE FROM chunks WHERE position = 1048576");
  EXPECT_THAT([&] { get(*store, "k"); }, ThrowsMessage<Error>(HasSubstr("damaged")));
  const auto no_room = [](std::uint64_t) -> std::span<char> { throw Fatal{"store full"}; };
  EXPECT_THROW(store->get({"app", "bucket", "k"}, no_room), Fatal);
  put(*store, "k", "mended");
  EXPECT_EQ(get(*store, "k"), "mended");
}

TEST_F(SqliteStore, AWriteThatDoesNotFitLeavesNothing) {
  const pid_t child = start([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit small{limits::mib, limits::mib};
    ::setrlimit(RLIMIT_FSIZE, &small);
    const auto store = open_sqlite_store(folder);
    const std::string large(8 * limits::mib, 'x');
    try {
      put_all(*store,
              {{{"app", "bucket", "small"}, {}, "x"}, {{"app", "bucket", "large"}, {}, large}});
    } catch (const Error&) {
      put(*store, "after the failure", "x");
    }
  });
  ASSERT_EQ(status_of(child), 0);
  const auto store = open_sqlite_store(folder);
  EXPECT_EQ(get(*store, "small"), std::nullopt);
  EXPECT_EQ(get(*store, "after the failure"), "x");
}

TEST_F(SqliteStore, ProcessesMakeAndShareOneFile) {
  std::vector<pid_t> children;
  for (const char mark : "abcd"sv) {
    children.push_back(start([&] {
      const auto store = open_sqlite_store(folder);
      for (int round = 0; round < 5; ++round) {
        put(*store, std::string{mark} + std::to_string(round), "own");
        put(*store, "shared", std::string(limits::mib + mark, mark));
        const std::string seen = get(*store, "shared").value();
        if (seen != std::string(limits::mib + seen[0], seen[0])) throw Error{"a torn object"};
      }
    }));
  }
  for (const pid_t child : children) EXPECT_EQ(status_of(child), 0);
  EXPECT_EQ((sqlite::Database{file, 1s}.number("SELECT count(*) FROM objects")), 4 * 5 + 1);
}

TEST_F(SqliteStore, AKilledWriterLeavesWholeBatches) {
  for (int round = 0; round < 5; ++round) {
    const fs::path first_done = folder / std::to_string(round);
    const pid_t child = start([&] {
      const auto store = open_sqlite_store(folder);
      for (char mark = 0;; mark = static_cast<char>((mark + 1) % 100)) {
        const std::string bytes(2 * limits::mib, mark);
        put_all(*store, {{{"app", "bucket", "a"}, {}, bytes}, {{"app", "bucket", "b"}, {}, bytes}});
        fs::create_directory(first_done);
      }
    });
    for (int waits = 0; waits < 60'000 && !fs::exists(first_done); ++waits) ::usleep(1000);
    std::this_thread::sleep_for(round * 3ms);
    ::kill(child, SIGKILL);
    ASSERT_EQ(status_of(child), SIGKILL);
    const auto store = open_sqlite_store(folder);
    EXPECT_TRUE(get(*store, "a").value() == get(*store, "b"));
  }
}

}  // namespace
}  // namespace sakia::impl
