#include "buckets/journal/postgres/overflow_table.hpp"

#include "buckets/journal/postgres/pool.hpp"
#include "buckets/journal/postgres/schema.hpp"

#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

// It comes first, since its lock keeps a sweep away.
constexpr const char* renew_owner = R"sql(
INSERT INTO sakia.overflow_owners VALUES ($1::int8, now() + $2::int8 * interval '1 ms')
ON CONFLICT (id) DO UPDATE SET expires = excluded.expires)sql";

constexpr const char* put_overflow = R"sql(
INSERT INTO sakia.overflow
SELECT $1::int8, unnest($2::int8[]), unnest($3::int8[]), unnest($4::bytea[])
ON CONFLICT DO NOTHING)sql";

constexpr const char* erase_overflow = R"sql(
DELETE FROM sakia.overflow WHERE ctid = ANY (ARRAY(
  SELECT (SELECT ctid FROM sakia.overflow
          WHERE owner = $1::int8 AND object = wanted.object AND chunk = wanted.chunk)
  FROM unnest($2::int8[], $3::int8[]) AS wanted (object, chunk))))sql";

constexpr const char* select_overflow = R"sql(
SELECT hit.bytes IS NOT NULL, hit.bytes
FROM unnest($2::int8[], $3::int8[]) WITH ORDINALITY AS wanted (object, chunk, place)
LEFT JOIN LATERAL (
  SELECT bytes FROM sakia.overflow
  WHERE owner = $1::int8 AND object = wanted.object AND chunk = wanted.chunk OFFSET 0) AS hit ON true
ORDER BY place)sql";

// A session whose node stops in the middle of a round trip is active, so no timeout ends it, and
// its transaction stops vacuum for all tables. It may have no row that others can see, so it is
// known by its lock on a table of the schema. The pool's label tells it from a slow `pg_dump`.
constexpr const char* end_stalled_sessions = R"sql(
SELECT pg_terminate_backend(pid) FROM pg_stat_activity AS session
WHERE usename = current_user AND datname = current_database() AND application_name ~ ' [0-9]+$'
  AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
  AND query_start < now() - $1::int8 * interval '1 ms'
  AND EXISTS (SELECT FROM pg_locks JOIN pg_class ON pg_class.oid = relation
              WHERE pid = session.pid AND relnamespace = to_regnamespace('sakia')))sql";

std::uint64_t in_milliseconds(Duration duration) {
  return static_cast<std::uint64_t>(duration / std::chrono::milliseconds{1});
}

bool has_all(const postgres::Rows& chunks) {
  for (std::size_t i = 0; i < chunks.size(); ++i) {
    if (chunks.number(i, 0) == 0) return false;
  }
  return true;
}

template <class Field>
postgres::Array column_of(std::span<const OverflowTable::Chunk> chunks,
                          Field OverflowTable::Chunk::*field,
                          postgres::Array::Of type = postgres::Array::Of::int8) {
  postgres::Array column{type};
  for (const OverflowTable::Chunk& chunk : chunks) column.add(chunk.*field);
  return column;
}

}  // namespace

OverflowTable::OverflowTable(PostgresSettings settings, std::string cluster)
    : cluster_{std::move(cluster)} {
  settings.most_connections = 1;
  source_ = std::make_unique<postgres::Pool>(settings);
}

OverflowTable::~OverflowTable() = default;

void OverflowTable::put(std::uint64_t owner, std::span<const Chunk> chunks, Duration expiry) {
  std::vector<postgres::Query> queries;
  queries.emplace_back(renew_owner, id_of(owner), in_milliseconds(expiry));
  queries.emplace_back(put_overflow, id_of(owner), column_of(chunks, &Chunk::object),
                       column_of(chunks, &Chunk::number),
                       column_of(chunks, &Chunk::bytes, postgres::Array::Of::bytea));
  source_->use([&](postgres::Connection& connection) { connection.commit(queries); });
}

void OverflowTable::erase(std::uint64_t owner, std::span<const Chunk> chunks) {
  source_->run(postgres::Query{erase_overflow, id_of(owner), column_of(chunks, &Chunk::object),
                               column_of(chunks, &Chunk::number)});
}

void OverflowTable::read(std::uint64_t owner, std::span<const Chunk> chunks, const Visit& visit) {
  const postgres::Query query{select_overflow, id_of(owner), column_of(chunks, &Chunk::object),
                              column_of(chunks, &Chunk::number)};
  postgres::Rows rows = source_->run(query);
  // Chunks never change, so a former primary can only lack some.
  if (!has_all(rows)) {
    source_->confirm_primary();
    rows = source_->run(query);
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    visit(i, rows.number(i, 0) != 0 ? std::optional{rows.bytes(i, 1)} : std::nullopt);
  }
}

bool OverflowTable::sweep(Duration longest_stall) {
  source_->run(postgres::Query{end_stalled_sessions, in_milliseconds(longest_stall)});
  return source_->run(postgres::Query{"SELECT sakia.sweep_overflow()"}).number(0, 0) != 0;
}

std::uint64_t OverflowTable::id_of(std::uint64_t owner) const {
  return postgres::id_of(cluster_, "", owner);
}

}  // namespace sakia::impl
