// Owners for SQLite's handles. Calls throw `Error`, and come from one thread at a time.
#pragma once

#include <sakia/time.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace sakia::impl::sqlite {

class Database {
 public:
  /// Opens or makes the file. A call waits up to `patience` for another connection's lock.
  Database(std::filesystem::path file, Duration patience);

  void execute(const char* sql);
  /// The first value that `sql` gives.
  std::int64_t number(const char* sql);
  /// How many rows the last statement that writes has changed.
  [[nodiscard]] int changes() const;
  /// Turns the write-ahead log on, even while other connections try the same.
  void use_write_ahead_log();

  /// Writes all of it to a new file, as the open transaction sees it. Writers go on meanwhile.
  void copy_to(const std::filesystem::path& file);

  /// Throws `Error` that names the file and gives `reason`.
  [[noreturn]] void fail(const std::string& reason) const;

 private:
  friend class Statement;
  friend class Transaction;

  void check(int status) const;

  std::filesystem::path file_;
  Duration patience_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

/// Prepared once, run many times. Its database must outlive it.
class Statement {
 public:
  /// One run. The bytes that were bound must outlive it.
  class Rows {
   public:
    Rows(const Rows&) = delete;
    Rows& operator=(const Rows&) = delete;
    ~Rows();

    /// Moves to the next row, if there is one.
    bool next();

    /// None for NULL.
    [[nodiscard]] std::optional<std::int64_t> number(int column) const;
    /// Valid until `next`.
    [[nodiscard]] std::string_view bytes(int column) const;

   private:
    friend class Statement;

    explicit Rows(const Statement& statement) : statement_{statement} {}

    const Statement& statement_;
  };

  Statement(const Database& database, const char* sql);

  /// Binds text as blobs, and an empty optional as NULL.
  template <class... Values>
  [[nodiscard]] Rows query(const Values&... values) {
    [[maybe_unused]] int position = 0;
    (bind(++position, values), ...);
    return Rows{*this};
  }

  template <class... Values>
  void run(const Values&... values) {
    query(values...).next();
  }

 private:
  void bind(int position, std::string_view bytes);
  void bind(int position, std::optional<std::int64_t> number);

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

/// Rolls back unless it was committed.
class Transaction {
 public:
  enum class Mode { read, write };

  Transaction(Database& database, Mode mode);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit() { database_.execute("COMMIT"); }

 private:
  Database& database_;
};

}  // namespace sakia::impl::sqlite
