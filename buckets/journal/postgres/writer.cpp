#include "buckets/journal/postgres/writer.hpp"

#include "buckets/journal/postgres/batch_parts.hpp"
#include "buckets/journal/postgres/schema.hpp"
#include "buckets/journal/postgres/settings.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/text.hpp"

#include <utility>

namespace sakia::impl::postgres {
namespace {

constexpr const char* call_open_writer =
    "SELECT * FROM sakia.open_writer($1::int8, $2::text, $3::bytea, $4::int8, $5::int8)";
constexpr const char* call_open_partition =
    "SELECT * FROM sakia.open_partition($1::int8, $2::text, $3::bytea, $4::int8, $5::int8)";
constexpr const char* call_begin_batch =
    "SELECT sakia.begin_batch($1::int8, $2::int8, $3::int8, $4::int8, $5::int8, $6::int8 = 1)";
constexpr const char* call_settle = R"sql(
SELECT * FROM sakia.settle($1::int8, $2::text, $3::bytea, $4::int8, $5::int8, $6::int8, $7::int8,
                           $8::int8))sql";

std::string cannot_tell(const std::string& reason) {
  return "cannot tell whether a write was stored: " + reason;
}

}  // namespace

Writer::Writer(std::shared_ptr<ConnectionSource> source, Identity identity)
    : Reader{std::move(source), id_of(identity.cluster, identity.app, 0)},
      identity_{std::move(identity)},
      self_{random_origin() | 1} {
  const bool is_home = identity_.partition == 0;
  const Query open{
      is_home ? call_open_writer : call_open_partition, id(), identity_.cluster, identity_.app,
      is_home ? identity_.epoch : identity_.partition,  self_};
  Rows answer;
  this->source().use([&](Connection& connection) {
    generation_ = this->source().generation();
    connection.check_settings();
    answer = connection.commit(open);
  });
  const std::string_view standing = answer.bytes(0, 0);
  if (standing == "taken") {
    throw Error{"the name of " + name() + " has the same hash as another's; choose another name"};
  }
  if (standing == "absent") throw Fenced{name() + " does not exist"};
  if (standing == "lost") throw_lost();
  if (standing == "fenced") throw_fenced(answer.number(0, 1));
  turn_ = answer.number(0, 2);
}

void Writer::write(const std::function<void(Batch&)>& fill) {
  if (has_lost_writes_) throw_lost();
  ConnectionSource::Lease connection;
  const auto send = [&](std::vector<Query> part, bool is_last) {
    if (connection) return go_on(connection, std::move(part), is_last);
    connection = begin(std::move(part), is_last);
  };
  BatchParts parts{id(), [&](std::vector<Query> part) {
                     size_ = parts.size();
                     send(std::move(part), false);
                   }};
  is_in_doubt_ = false;
  try {
    fill(parts);
    size_ = parts.size();
    send(parts.take_last_part(), true);
  } catch (const LostWrites&) {
    throw;
  } catch (const WriterForgotten&) {
    unknown_ = serial_;
    throw;
  } catch (const std::exception& error) {
    const auto* rejected = dynamic_cast<const Rejected*>(&error);
    if (rejected != nullptr && rejected->state == claims_refused) {
      throw KeysTaken{parts.conditional().failed_claims(rejected->detail)};
    }
    if (!is_in_doubt_) throw;
    unknown_ = serial_;
    throw OutcomeUnknown{cannot_tell(error.what())};
  }
  slowness_.on_stored(size_);
}

ConnectionSource::Lease Writer::begin(std::vector<Query> part, bool is_whole) {
  part.insert(part.begin(), Query{call_begin_batch});
  if (!is_whole) part.insert(part.begin(), Query{"BEGIN"});
  return source().use([&](Connection& connection) {
    if (must_ask_) {
      const Standing standing = ask(connection);
      if (is_in_doubt_ && resolve(standing)) return;
      check_may_write(standing);
    }
    try_begin(connection, part, is_whole);
  });
}

void Writer::try_begin(Connection& connection, std::vector<Query>& part, bool is_whole) {
  const std::uint64_t generation = source().generation();
  part[is_whole ? 0 : 1] = Query{call_begin_batch,
                                 id(),
                                 identity_.partition,
                                 self_,
                                 stored_,
                                 ++serial_,
                                 connection.needs_standby() ? 1U : 0U};
  must_ask_ = true;
  is_in_doubt_ = is_whole;
  connection.set_silence(connection.silence() * slowness_.factor(uptime()));
  try {
    is_whole ? connection.commit(part) : connection.run(part);
  } catch (const Rejected& error) {
    is_in_doubt_ = false;
    if (error.state == claims_refused) must_ask_ = false;  // It has passed the check.
    if (error.state != batch_refused) throw;
    if (!is_whole) connection.run(Query{"ROLLBACK"});
    check_may_write(ask(connection));
    throw Interrupted{error.what()};
  } catch (const Interrupted&) {
    slowness_.on_interrupted(size_, uptime());
    throw;
  }
  generation_ = generation;
  if (!is_whole) return;
  stored_ = serial_;
  must_ask_ = is_in_doubt_ = false;
}

void Writer::go_on(ConnectionSource::Lease& connection, std::vector<Query> part, bool is_last) {
  try {
    if (!is_last) {
      connection->run(part);
      return;
    }
    part.emplace_back("COMMIT");
    is_in_doubt_ = true;
    connection->commit(part);
    stored_ = serial_;
    must_ask_ = is_in_doubt_ = false;
  } catch (const Rejected&) {
    is_in_doubt_ = false;
    throw;
  } catch (const Interrupted& error) {
    connection.reset();
    slowness_.on_interrupted(size_, uptime());
    if (is_last) {
      source().use([&](Connection& other) { resolve(ask(other)); });
      if (stored_ == serial_) return;
    }
    throw PostgresUnavailable{"cannot use " + source().name() + ": " + error.what()};
  }
}

bool Writer::settle() {
  if (unknown_ == 0) throw UsageError{"no batch has had an unknown outcome"};
  if (stored_ >= unknown_) return found_stored_ == unknown_;
  Standing standing;
  try {
    source().use([&](Connection& connection) { standing = ask(connection); });
  } catch (const LostWrites&) {
    throw;
  } catch (const Error& error) {
    throw OutcomeUnknown{cannot_tell(error.what())};
  }
  if (standing.is_forgotten) resolve(standing);
  if (standing.stored != unknown_) return false;
  stored_ = found_stored_ = unknown_;
  return true;
}

void Writer::scan(Space space, const Range& range, Order order, const Visit& visit) {
  Reader::scan(space, range, order, visit);
  if (generation_ == source().generation()) return;
  source().use([this](Connection& connection) { ask(connection); });
}

Writer::Standing Writer::ask(Connection& connection) {
  // To ask again would mark the store again, after an operator may have accepted the loss.
  if (has_lost_writes_) throw_lost();
  const std::uint64_t generation = source().generation();
  connection.check_settings();
  const Rows answer = connection.commit(Query{call_settle, id(), identity_.cluster, identity_.app,
                                              identity_.partition, turn_, self_, stored_, serial_});
  const std::string_view standing = answer.bytes(0, 0);
  if (standing == "lost") throw_lost();
  generation_ = generation;
  return {standing == "writer", standing == "forgotten", answer.number(0, 1), answer.number(0, 2)};
}

bool Writer::resolve(const Standing& standing) {
  if (standing.is_forgotten) {
    throw WriterForgotten{cannot_tell(name() + " no longer knows this writer")};
  }
  is_in_doubt_ = false;
  if (standing.stored != serial_) return false;
  stored_ = serial_;
  must_ask_ = false;
  return true;
}

void Writer::check_may_write(const Standing& standing) const {
  if (!standing.is_writer) throw_fenced(standing.latest_epoch);
  if (standing.stored == stored_) return;
  throw OutOfStep{name() + " has kept a write whose answer was lost; open it again"};
}

void Writer::throw_fenced(std::uint64_t latest_epoch) const {
  if (identity_.partition != 0) throw Fenced{name() + " has closed this node's partition"};
  throw Fenced{name() + " has a later writer, of epoch " + std::to_string(latest_epoch) +
               "; this one has epoch " + std::to_string(identity_.epoch)};
}

void Writer::throw_lost() {
  has_lost_writes_ = true;
  throw LostWrites{source().name() + " has lost writes of the app " + quote(identity_.app) +
                   " that it had acknowledged, so the app is stopped; bring back a server that " +
                   "has them, or accept the loss with `UPDATE sakia.partitions SET lost_writes " +
                   "= false WHERE id = " + std::to_string(id()) + "`"};
}

std::string Writer::name() const {
  return "the store of " + quote(identity_.app) + " in " + source().name();
}

}  // namespace sakia::impl::postgres
