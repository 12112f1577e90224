// The durable store in SQLite. docs/storage.md describes the file.
#include "buckets/durable_store.hpp"

#include <sakia/error.hpp>
#include "buckets/sqlite.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using sqlite::Transaction;

constexpr std::int64_t application_id = 0x53616b69;  // "Saki"
constexpr std::int64_t version = 1;
/// SQLite holds a whole value in memory, and refuses one above 1 GB.
constexpr std::size_t chunk_size = limits::mib;

constexpr const char* schema = R"sql(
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
)sql";

/// Whether it is still empty. Refuses what this code must not touch. Call it in a transaction.
bool is_blank(sqlite::Database& database) {
  const std::int64_t owner = database.number("PRAGMA application_id");
  if (owner == 0 && database.number("SELECT count(*) FROM sqlite_schema") == 0) return true;
  if (owner != application_id) database.fail("it is the database of another program; move it away");
  const std::int64_t found = database.number("PRAGMA user_version");
  if (found != version) {
    database.fail("its format has version " + std::to_string(found) +
                  ", and this Sakia knows only version " + std::to_string(version) +
                  "; use a newer Sakia, or another --data-dir");
  }
  return false;
}

sqlite::Database open_database(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) {
    throw Error{"cannot make the data folder " + folder.string() + ": " + error.message() +
                " (--data-dir picks another)"};
  }
  sqlite::Database database{folder / "objects.sqlite", limits::database_lock_time};
  const bool blank = [&] {
    const Transaction reading{database, Transaction::Mode::read};
    return is_blank(database);
  }();
  database.use_write_ahead_log();
  database.execute(
      "PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST;"
      "PRAGMA journal_size_limit = 67108864");
  if (blank) {
    Transaction making{database, Transaction::Mode::write};
    if (is_blank(database)) {
      database.execute(schema);
      database.execute(("PRAGMA application_id = " + std::to_string(application_id)).c_str());
      database.execute(("PRAGMA user_version = " + std::to_string(version)).c_str());
    }
    making.commit();
  }
  return database;
}

class SqliteStore final : public DurableStore {
 public:
  explicit SqliteStore(const fs::path& folder) : database_{open_database(folder)} {}

  void put(std::span<const Write> writes) override {
    Transaction transaction{database_, Transaction::Mode::write};
    for (const Write& write : writes) {
      const std::int64_t id = put_details(write);
      delete_chunks_.run(id);
      for (std::size_t at = 0; at < write.bytes.size(); at += chunk_size) {
        insert_chunk_.run(id, static_cast<std::int64_t>(at), write.bytes.substr(at, chunk_size));
      }
    }
    transaction.commit();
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

  sqlite::Database database_;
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
