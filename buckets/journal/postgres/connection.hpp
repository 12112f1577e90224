#pragma once

#include <sakia/error.hpp>
#include <sakia/time.hpp>
#include "buckets/journal/postgres/query.hpp"

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct pg_conn;

namespace sakia::impl::postgres {

using Handle = std::unique_ptr<pg_conn, void (*)(pg_conn*)>;

/// The connection is of no more use, but another may work. A commit may or may not have happened.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// The server has refused a statement, and its transaction will not commit.
class Rejected : public Error {
 public:
  Rejected(const std::string& message, std::string code, std::string more)
      : Error{message}, state{std::move(code)}, detail{std::move(more)} {}

  std::string state;  ///< Its SQLSTATE.
  std::string detail;
};

/// One open connection, in pipeline mode: each call is one round trip. Calls throw `Interrupted` or
/// `Rejected`, and come from one thread at a time.
class Connection {
 public:
  /// `server` names it in messages. With `needs_standby`, a commit counts only if the server waits
  /// for a standby.
  Connection(Handle handle, std::string server, bool needs_standby, Duration silence);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Outside `BEGIN`, the queries are one transaction. Gives the rows of the last.
  Rows run(std::span<const Query> queries) { return exchange(queries, false); }
  Rows run(const Query& query) { return run({&query, 1}); }
  /// As `run`, for queries that end a transaction which has written something. Once it returns,
  /// that and all earlier transactions are on the server's disk and on its synchronous standbys.
  Rows commit(std::span<const Query> queries);
  Rows commit(const Query& query) { return commit({&query, 1}); }

  /// Throws `PostgresUnsafe` if the server could now lose an acknowledged commit.
  void check_settings();

  /// How long the server may send and take nothing during a call.
  [[nodiscard]] Duration silence() const { return silence_; }
  void set_silence(Duration silence) { silence_ = silence; }

  [[nodiscard]] bool needs_standby() const { return needs_standby_; }
  [[nodiscard]] bool is_in_transaction() const;
  /// Whether a call has been interrupted.
  [[nodiscard]] bool is_broken() const { return is_broken_; }
  /// Looks whether the server has closed it since the last call, which makes it broken.
  bool is_closed();

 private:
  /// For each result to come: the statement that it prepares, or null.
  using Expected = std::vector<const char*>;

  Rows exchange(std::span<const Query> queries, bool checks_standby);
  void send(const Query& query, Expected& expected);
  /// Reads up to the next sync, and gives the last rows or the first error.
  Rows receive(const Expected& expected, Duration end);
  void await_result(Duration end);
  [[noreturn]] void throw_for(const Rows& error);
  [[noreturn]] void interrupt(const std::string& reason);
  void on_notice(const pg_result* notice);

  const std::string server_;
  const bool needs_standby_;
  Duration silence_;
  std::map<const char*, std::string> prepared_;  ///< Their names.
  std::size_t last_name_ = 0;
  bool is_broken_ = false;
  bool has_seen_standby_ = false;
  bool has_skipped_standby_ = false;
  Handle handle_;
};

/// The first line of libpq's last error.
std::string error_of(const pg_conn* handle);

}  // namespace sakia::impl::postgres
