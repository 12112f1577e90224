// The durable store in SQLite. docs/storage.md describes the file.
#include "buckets/durable_store.hpp"

#include <sakia/error.hpp>
#include "buckets/journal/sqlite/sqlite.hpp"
#include "core/limits.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using sqlite::Transaction;

constexpr std::int64_t application_id = 0x53616b69;  // "Saki"
constexpr std::int64_t version = 2;
/// SQLite holds a whole value in memory, and refuses one above 1 GB.
constexpr std::size_t chunk_size = limits::mib;

/// Each leads from the version of its position to the next.
constexpr std::array<const char*, version> migrations{R"sql(
CREATE TABLE objects (
  id INTEGER PRIMARY KEY,
  app BLOB NOT NULL,
  bucket BLOB NOT NULL,
  key BLOB NOT NULL,
  group_name BLOB NOT NULL,
  event_time INTEGER,
  size INTEGER NOT NULL CHECK (size >= 0),
  UNIQUE (app, bucket, key)
) STRICT;
CREATE TABLE chunks (
  object INTEGER NOT NULL,
  position INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (object, position)
) STRICT;
)sql",
                                                      R"sql(
CREATE TABLE records (
  key BLOB PRIMARY KEY,
  value BLOB NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE pieces (
  key BLOB NOT NULL UNIQUE,
  value BLOB NOT NULL
) STRICT;
)sql"};

/// 0 if it is still empty. Refuses what this code must not touch. Call it in a transaction.
std::int64_t version_of(sqlite::Database& database) {
  const std::int64_t owner = database.number("PRAGMA application_id");
  if (owner == 0 && database.number("SELECT count(*) FROM sqlite_schema") == 0) return 0;
  if (owner != application_id) database.fail("it is the database of another program; move it away");
  const std::int64_t found = database.number("PRAGMA user_version");
  if (found < 1 || found > version) {
    database.fail("its format has version " + std::to_string(found) +
                  ", and this Sakia knows only versions 1 to " + std::to_string(version) +
                  "; use a newer Sakia, or another --data-dir");
  }
  return found;
}

sqlite::Database open_database(const fs::path& folder) {
  make_data_folder(folder);
  sqlite::Database database{folder / "objects.sqlite", limits::database_lock_time};
  const std::int64_t found = [&] {
    const Transaction reading{database, Transaction::Mode::read};
    return version_of(database);
  }();
  database.use_write_ahead_log();
  database.execute(
      "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
      "PRAGMA journal_size_limit = 67108864;"
      // Most commits change the same few pages, which a longer log then copies back less often.
      "PRAGMA wal_autocheckpoint = 8000");
  if (found < version) {
    Transaction making{database, Transaction::Mode::write};
    for (auto step = version_of(database); step < version; ++step) {
      database.execute(migrations.at(step));
    }
    database.execute(("PRAGMA application_id = " + std::to_string(application_id)).c_str());
    database.execute(("PRAGMA user_version = " + std::to_string(version)).c_str());
    making.commit();
  }
  return database;
}

/// The statements of one space.
struct Table {
  Table(const sqlite::Database& database, const std::string& name)
      : put{database, ("INSERT OR REPLACE INTO " + name + " VALUES (?, ?)").c_str()},
        erase{database, ("DELETE FROM " + name + " WHERE key = ?").c_str()},
        erase_range{database, ("DELETE FROM " + name + within).c_str()},
        get{database, ("SELECT value FROM " + name + " WHERE key = ?").c_str()},
        rising{database, ("SELECT * FROM " + name + within + " ORDER BY key").c_str()},
        falling{database, ("SELECT * FROM " + name + within + " ORDER BY key DESC").c_str()} {}

  static constexpr const char* within = " WHERE key >= ? AND key < ?";

  sqlite::Statement put, erase, erase_range, get, rising, falling;
};

class SqliteStore final : public DurableStore, private DurableStore::Batch {
 public:
  explicit SqliteStore(const fs::path& folder)
      : folder_{folder}, database_{open_database(folder)} {}

  void write(const std::function<void(DurableStore::Batch&)>& fill) override {
    Transaction transaction{database_, Transaction::Mode::write};
    batch_size_ = 0;
    fill(*this);
    transaction.commit();
  }

  std::optional<std::string> get(Space space, std::string_view key) override {
    auto row = table(space).get.query(key);
    if (!row.next()) return std::nullopt;
    return std::string{row.bytes(0)};
  }

  std::vector<std::optional<std::string>> get_records(std::span<const std::string> keys) override {
    // Each transaction takes locks, and drops the cached pages if there has been a write.
    const Transaction snapshot{database_, Transaction::Mode::read};
    return DurableStore::get_records(keys);
  }

  void scan(Space space, const Range& range, Order order, const Visit& visit) override {
    auto& statement = order == Order::rising ? table(space).rising : table(space).falling;
    auto rows = statement.query(range.from, range.before);
    while (rows.next() && visit(rows.bytes(0), rows.bytes(1))) {
    }
  }

  std::optional<Details> get(const Name& name, const Allocate& allocate) override {
    const Transaction snapshot{database_, Transaction::Mode::read};
    auto object = select_object_.query(name.app, name.bucket, name.key);
    if (!object.next()) return std::nullopt;
    const auto size = static_cast<std::uint64_t>(object.number(1).value());
    if (!read_chunks(object.number(0).value(), allocate(size).first(size))) {
      database_.fail("the bytes of the object " + quote(name.key) + " in the bucket " +
                     quote(name.bucket) + " are damaged; send it again, or restore the file");
    }
    Details details{.group = std::string{object.bytes(2)}};
    if (const auto time = object.number(3)) details.event_time = Time{Duration{*time}};
    return details;
  }

 private:
  void put(const Write& write) override {
    const std::int64_t id = put_details(write);
    delete_chunks_.run(id);
    for (std::size_t at = 0; at < write.bytes.size(); at += chunk_size) {
      const std::string_view chunk = write.bytes.substr(at, chunk_size);
      insert_chunk_.run(id, static_cast<std::int64_t>(at), chunk);
      grow(chunk.size());
    }
  }

  void erase_objects(std::string_view app) override {
    sqlite::Statement{database_,
                      "DELETE FROM chunks WHERE object IN (SELECT id FROM objects WHERE app = ?)"}
        .run(app);
    sqlite::Statement{database_, "DELETE FROM objects WHERE app = ?"}.run(app);
  }

  void put(Space space, std::string_view key, std::string_view value) override {
    table(space).put.run(key, value);
    grow(value.size());
  }

  void erase(Space space, std::string_view key) override { table(space).erase.run(key); }

  void erase(Space space, const Range& range) override {
    table(space).erase_range.run(range.from, range.before);
  }

  bool claim(std::string_view key, std::string_view former, std::string_view value) override {
    claim_.run(key, former, value);
    const bool is_put = database_.changes() > 0;
    grow(value.size());
    return is_put;
  }

  void release(std::string_view key, std::string_view value) override { release_.run(key, value); }

  Table& table(Space space) { return space == Space::records ? records_ : pieces_; }

  /// Stops a large batch while the disk still has room to copy it from the log into the database.
  /// A log that had filled the disk could never be emptied.
  void grow(std::uint64_t size) {
    constexpr std::uint64_t step = 4 * limits::mib;
    const std::uint64_t before = std::exchange(batch_size_, batch_size_ + size);
    if (before / step == batch_size_ / step) return;
    std::error_code unknown;  // It then gives the largest number.
    const std::uint64_t room = fs::space(folder_, unknown).available;
    if (room < batch_size_ + step) {
      database_.fail("the disk is too full for a write of " + format_size(batch_size_) +
                     " or more (--data-dir picks the folder)");
    }
  }

  std::int64_t put_details(const Write& write) {
    std::optional<std::int64_t> time;
    if (write.details.event_time) time = write.details.event_time->time_since_epoch().count();
    auto row =
        upsert_object_.query(write.name.app, write.name.bucket, write.name.key, write.details.group,
                             time, static_cast<std::int64_t>(write.bytes.size()));
    row.next();
    return row.number(0).value();
  }

  /// Returns false unless the chunks fill `place` exactly.
  bool read_chunks(std::int64_t id, std::span<char> place) {
    std::size_t filled = 0;
    for (auto chunk = select_chunks_.query(id); chunk.next();) {
      const std::string_view bytes = chunk.bytes(1);
      const bool follows = chunk.number(0) == static_cast<std::int64_t>(filled);
      if (!follows || bytes.size() > place.size() - filled) return false;
      std::ranges::copy(bytes, place.data() + filled);
      filled += bytes.size();
    }
    return filled == place.size();
  }

  fs::path folder_;
  sqlite::Database database_;
  std::uint64_t batch_size_ = 0;
  Table records_{database_, "records"};
  Table pieces_{database_, "pieces"};
  sqlite::Statement claim_{database_,
                           "INSERT INTO records VALUES (?1, ?3) ON CONFLICT (key) "
                           "DO UPDATE SET value = ?3 WHERE value IN (?2, ?3)"};
  sqlite::Statement release_{database_, "DELETE FROM records WHERE key = ? AND value = ?"};
  sqlite::Statement upsert_object_{
      database_,
      "INSERT INTO objects (app, bucket, key, group_name, event_time, size) "
      "VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (app, bucket, key) "
      "DO UPDATE SET group_name = ?4, event_time = ?5, size = ?6 RETURNING id"};
  sqlite::Statement delete_chunks_{database_, "DELETE FROM chunks WHERE object = ?"};
  sqlite::Statement insert_chunk_{database_,
                                  "INSERT INTO chunks (object, position, bytes) VALUES (?, ?, ?)"};
  sqlite::Statement select_object_{database_,
                                   "SELECT id, size, group_name, event_time FROM objects "
                                   "WHERE app = ? AND bucket = ? AND key = ?"};
  sqlite::Statement select_chunks_{
      database_, "SELECT position, bytes FROM chunks WHERE object = ? ORDER BY position"};
};

}  // namespace

std::unique_ptr<DurableStore> open_sqlite_store(const fs::path& folder) {
  return std::make_unique<SqliteStore>(folder);
}

}  // namespace sakia::impl
