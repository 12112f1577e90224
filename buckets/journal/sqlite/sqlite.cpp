#include "buckets/journal/sqlite/sqlite.hpp"

#include <sakia/error.hpp>
#include "core/units.hpp"

#include <sqlite3.h>

#include <chrono>
#include <thread>
#include <utility>

namespace sakia::impl::sqlite {

using namespace std::chrono_literals;

Database::Database(std::filesystem::path file, Duration patience)
    : file_{std::move(file)}, patience_{patience}, handle_{nullptr, sqlite3_close_v2} {
  sqlite3* opened = nullptr;
  // An absolute path is never read as a URI.
  const int status = sqlite3_open_v2(std::filesystem::absolute(file_).c_str(), &opened,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr);
  handle_.reset(opened);
  check(status);
  sqlite3_busy_timeout(opened, static_cast<int>(patience / 1ms));
}

void Database::execute(const char* sql) {
  check(sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr));
}

std::int64_t Database::number(const char* sql) {
  Statement statement{*this, sql};
  auto rows = statement.query();
  return rows.next() ? rows.number(0).value_or(0) : 0;
}

int Database::changes() const { return sqlite3_changes(handle_.get()); }

void Database::use_write_ahead_log() {
  // Where two connections race to switch, SQLite refuses one at once in place of waiting.
  const auto deadline = std::chrono::steady_clock::now() + patience_;
  while (true) {
    const int status =
        sqlite3_exec(handle_.get(), "PRAGMA journal_mode = WAL", nullptr, nullptr, nullptr);
    if (status != SQLITE_BUSY || std::chrono::steady_clock::now() > deadline) return check(status);
    std::this_thread::sleep_for(2ms);
  }
}

void Database::copy_to(const std::filesystem::path& file) {
  Database copy{file, patience_};
  copy.execute("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
  sqlite3_backup* backup = sqlite3_backup_init(copy.handle_.get(), "main", handle_.get(), "main");
  if (backup == nullptr) copy.fail(sqlite3_errmsg(copy.handle_.get()));
  // In one step, since each write between two steps would make it start again.
  const int status = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (status != SQLITE_DONE) copy.fail(sqlite3_errstr(status));
}

void Database::fail(const std::string& reason) const {
  throw Error{"cannot use " + file_.string() + ": " + reason};
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  if (status == SQLITE_BUSY) {
    fail("another process has kept it locked for " + format_duration(patience_));
  }
  const bool damaged = status == SQLITE_CORRUPT || status == SQLITE_NOTADB;
  fail(sqlite3_errmsg(handle_.get()) +
       std::string{damaged ? "; restore it or move it away" : " (--data-dir picks the folder)"});
}

Statement::Statement(const Database& database, const char* sql)
    : database_{database}, handle_{nullptr, sqlite3_finalize} {
  sqlite3_stmt* prepared = nullptr;
  database_.check(sqlite3_prepare_v2(database.handle_.get(), sql, -1, &prepared, nullptr));
  handle_.reset(prepared);
}

void Statement::bind(int position, std::string_view bytes) {
  const char* data = bytes.empty() ? "" : bytes.data();  // A null pointer would bind NULL.
  database_.check(sqlite3_bind_blob64(handle_.get(), position, data, bytes.size(), SQLITE_STATIC));
}

void Statement::bind(int position, std::optional<std::int64_t> number) {
  database_.check(number ? sqlite3_bind_int64(handle_.get(), position, *number)
                         : sqlite3_bind_null(handle_.get(), position));
}

Statement::Rows::~Rows() {
  sqlite3_reset(statement_.handle_.get());
  sqlite3_clear_bindings(statement_.handle_.get());
}

bool Statement::Rows::next() {
  const int status = sqlite3_step(statement_.handle_.get());
  statement_.database_.check(status);
  return status == SQLITE_ROW;
}

std::optional<std::int64_t> Statement::Rows::number(int column) const {
  if (sqlite3_column_type(statement_.handle_.get(), column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_int64(statement_.handle_.get(), column);
}

std::string_view Statement::Rows::bytes(int column) const {
  sqlite3_stmt* handle = statement_.handle_.get();
  const auto* data = static_cast<const char*>(sqlite3_column_blob(handle, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(handle, column))};
}

Transaction::Transaction(Database& database, Mode mode) : database_{database} {
  database_.execute(mode == Mode::write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  sqlite3* handle = database_.handle_.get();
  if (sqlite3_get_autocommit(handle) == 0) {
    sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

}  // namespace sakia::impl::sqlite
