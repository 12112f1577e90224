#include "buckets/journal/postgres/connection.hpp"

#include "buckets/journal/postgres/settings.hpp"
#include "core/clock.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <libpq-fe.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <utility>

namespace sakia::impl::postgres {
namespace {

/// However busy the server shows itself to be.
constexpr Duration longest_round_trip = std::chrono::minutes{10};
constexpr int binary = 1;

constexpr const char* select_standby_names = "SELECT current_setting('synchronous_standby_names')";
// Any role sees these rows, though not whether they are synchronous.
constexpr const char* select_standby = "SELECT FROM pg_stat_replication LIMIT 1";
constexpr const char* select_settings = R"sql(
SELECT current_setting('fsync'), current_setting('full_page_writes'),
       current_setting('synchronous_standby_names'))sql";

std::string_view field_of(const PGresult* result, int field) {
  const char* text = PQresultErrorField(result, field);
  return text != nullptr ? text : "";
}

/// Whether a new connection may do better, by the SQLSTATE of an error.
bool may_pass(std::string_view state) {
  constexpr std::array<std::string_view, 8> starts{
      "08",     // The connection has failed.
      "40",     // A deadlock.
      "57",     // It was cancelled, or the server stops.
      "25006",  // The server has become read-only.
      "55P03",  // A lock was not free in time.
      "3F000",  // The schema is gone,
      "42P01",  // or a table of it,
      "42883",  // or a function.
  };
  return std::ranges::any_of(starts, [&](auto start) { return state.starts_with(start); });
}

/// `poll` does not know of bytes that OpenSSL has read and libpq has not.
bool has_decrypted_input(PGconn* handle) {
  const auto* tls = static_cast<const SSL*>(PQsslStruct(handle, "OpenSSL"));
  return tls != nullptr && SSL_pending(tls) > 0;
}

}  // namespace

std::string error_of(const pg_conn* handle) {
  std::string_view text = PQerrorMessage(handle);
  return text.empty() ? "the connection is closed" : one_line(take_until(text, '\n'));
}

Connection::Connection(Handle handle, std::string server, bool needs_standby, Duration silence)
    : server_{std::move(server)},
      needs_standby_{needs_standby},
      silence_{silence},
      handle_{std::move(handle)} {
  const auto receiver = [](void* self, const PGresult* notice) {
    static_cast<Connection*>(self)->on_notice(notice);
  };
  PQsetNoticeReceiver(handle_.get(), receiver, this);
  if (PQsetnonblocking(handle_.get(), 1) != 0 || PQenterPipelineMode(handle_.get()) == 0) {
    interrupt(error_of(handle_.get()));
  }
}

Rows Connection::commit(std::span<const Query> queries) {
  // Whatever standbys are named, no commit waits with `max_wal_senders = 0`, or in the first
  // moments of the server or of the setting.
  if (needs_standby_ && !has_seen_standby_) {
    if (run(Query{select_standby}).size() == 0) interrupt("it has no standby");
    has_seen_standby_ = true;
  }
  return exchange(queries, needs_standby_);
}

void Connection::check_settings() {
  const Rows settings = run(Query{select_settings});
  const auto refuse = [this](const std::string& cause) {
    throw PostgresUnsafe{server_ + " could lose writes that it has acknowledged: " + cause};
  };
  if (settings.bytes(0, 0) != "on") refuse("it has `fsync = off`; turn that on");
  if (settings.bytes(0, 1) != "on") refuse("it has `full_page_writes = off`; turn that on");
  if (needs_standby_ && settings.bytes(0, 2).empty()) {
    refuse(
        "several hosts are named, and the primary waits for no standby; set its "
        "`synchronous_standby_names`, or name one host");
  }
}

bool Connection::is_in_transaction() const {
  return PQtransactionStatus(handle_.get()) != PQTRANS_IDLE;
}

bool Connection::is_closed() {
  // A server that ends a connection sends an error first.
  pollfd socket{PQsocket(handle_.get()), POLLIN, 0};
  for (int reads = 0; reads < 4 && !is_broken_ && ::poll(&socket, 1, 0) > 0; ++reads) {
    is_broken_ = PQconsumeInput(handle_.get()) == 0;
  }
  return is_broken_;
}

Rows Connection::exchange(std::span<const Query> queries, bool checks_standby) {
  if (std::exchange(is_broken_, true)) interrupt("the connection has broken");
  has_skipped_standby_ = false;
  const auto sync = [this] {
    if (PQpipelineSync(handle_.get()) == 0) interrupt(error_of(handle_.get()));
  };
  Expected expected;
  for (const Query& query : queries) send(query, expected);
  sync();
  // Clearing the setting ends the wait for a standby as if one had answered, so it is read after.
  Expected expected_later;
  if (checks_standby) {
    send(Query{select_standby_names}, expected_later);
    sync();
  }

  const Duration end = uptime() + longest_round_trip;
  Rows rows = receive(expected, end);
  const Rows names = checks_standby ? receive(expected_later, end) : Rows{};
  if (PQresultStatus(rows.get()) == PGRES_FATAL_ERROR) throw_for(rows);
  if (has_skipped_standby_) interrupt("its wait for a synchronous standby was cancelled");
  if (checks_standby && (names.size() != 1 || names.bytes(0, 0).empty())) {
    interrupt("it no longer waits for a synchronous standby");
  }
  is_broken_ = false;
  return rows;
}

void Connection::send(const Query& query, Expected& expected) {
  const auto [statement, is_new] = prepared_.try_emplace(query.sql);
  std::string& name = statement->second;
  if (is_new) {
    name = "s" + std::to_string(++last_name_);
    if (PQsendPrepare(handle_.get(), name.c_str(), query.sql, 0, nullptr) == 0) {
      interrupt(error_of(handle_.get()));
    }
    expected.push_back(query.sql);
  }
  std::vector<const char*> values;
  std::vector<int> sizes;
  for (const std::string& parameter : query.parameters) {
    values.push_back(parameter.data());
    sizes.push_back(static_cast<int>(parameter.size()));
  }
  const std::vector<int> formats(values.size(), binary);
  if (PQsendQueryPrepared(handle_.get(), name.c_str(), static_cast<int>(values.size()),
                          values.data(), sizes.data(), formats.data(), binary) == 0) {
    interrupt(error_of(handle_.get()));
  }
  expected.push_back(nullptr);
}

Rows Connection::receive(const Expected& expected, Duration end) {
  Rows kept;
  bool has_failed = false;
  bool was_null = false;
  for (std::size_t at = 0;;) {
    await_result(end);
    Rows next{PQgetResult(handle_.get())};
    // One null follows each result.
    if (std::exchange(was_null, next.get() == nullptr) && was_null) {
      interrupt(error_of(handle_.get()));
    }
    if (was_null) continue;
    const ExecStatusType status = PQresultStatus(next.get());
    if (status == PGRES_PIPELINE_SYNC) return kept;
    const bool is_error = status == PGRES_FATAL_ERROR;
    if (is_error && field_of(next.get(), PG_DIAG_SEVERITY_NONLOCALIZED) != "ERROR") {
      const std::string_view said = field_of(next.get(), PG_DIAG_MESSAGE_PRIMARY);
      interrupt(said.empty() ? error_of(handle_.get()) : one_line(said));
    }
    if (!has_failed) kept = std::move(next);
    has_failed |= is_error;
    if (has_failed && at < expected.size()) prepared_.erase(expected[at]);
    ++at;
  }
}

void Connection::await_result(Duration end) {
  PGconn* const handle = handle_.get();
  while (PQisBusy(handle) != 0) {
    const int unsent = PQflush(handle);
    if (unsent < 0) interrupt(error_of(handle));
    if (PQisBusy(handle) == 0) return;  // Flushing also reads.
    if (!has_decrypted_input(handle)) {
      pollfd socket{PQsocket(handle), static_cast<short>(POLLIN | (unsent > 0 ? POLLOUT : 0)), 0};
      const auto limit = std::chrono::ceil<std::chrono::milliseconds>(silence_);
      if (::poll(&socket, 1, static_cast<int>(limit.count())) == 0) {
        interrupt("it has been silent for " + format_duration(limit) +
                  (needs_standby_ ? ", or has no synchronous standby" : ""));
      }
    }
    if (PQconsumeInput(handle) == 0) interrupt(error_of(handle));
    if (uptime() > end) interrupt("a statement has taken " + format_duration(longest_round_trip));
  }
}

void Connection::throw_for(const Rows& error) {
  const std::string state{field_of(error.get(), PG_DIAG_SQLSTATE)};
  std::string said = one_line(field_of(error.get(), PG_DIAG_MESSAGE_PRIMARY));
  if (may_pass(state)) interrupt(said);
  is_broken_ = false;
  if (state == "53100") said = "its disk is full: " + said;
  if (state == "42501") said += "; the role must own the database, or a schema named sakia in it";
  throw Rejected{"cannot use " + server_ + ": " + said, state,
                 std::string{field_of(error.get(), PG_DIAG_MESSAGE_DETAIL)}};
}

void Connection::interrupt(const std::string& reason) {
  is_broken_ = true;
  throw Interrupted{reason};
}

void Connection::on_notice(const pg_result* notice) {
  // The schema's functions send these to show that they are at work.
  if (field_of(notice, PG_DIAG_SEVERITY_NONLOCALIZED) == "INFO") return;
  // A cancelled wait ends in success. Its warning has no code of its own, and may be translated.
  const std::string_view said = field_of(notice, PG_DIAG_MESSAGE_PRIMARY);
  has_skipped_standby_ |= field_of(notice, PG_DIAG_SOURCE_FILE) == "syncrep.c" ||
                          said.find("synchronous replication") != std::string_view::npos;
  log(LogLevel::warn, server_ + " says: " + one_line(said));
}

}  // namespace sakia::impl::postgres
