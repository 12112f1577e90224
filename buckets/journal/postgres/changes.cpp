#include "buckets/journal/postgres/changes.hpp"

#include "core/limits.hpp"

#include <utility>

namespace sakia::impl::postgres {
namespace {

constexpr std::size_t most_bytes_at_once = 4 * limits::mib;
constexpr std::size_t most_changes_at_once = 4096;

constexpr const char* erase_rows =
    "SELECT sakia.erase_rows($1::int8, $2::bytea[], $3::bytea[], $4::bytea[])";
// In a FROM clause, `unnest` would first copy all values.
constexpr const char* put_rows = R"sql(
INSERT INTO sakia.rows
SELECT $1::int8, sakia.head(whole), sakia.digest(whole), sakia.tail(whole), value, nullif(rest, 0)
FROM (SELECT unnest($2::bytea[]), unnest($3::bytea[]), unnest($4::int8[]))
  AS given (whole, value, rest)
ON CONFLICT (store, key, digest) DO UPDATE SET value = excluded.value, rest = excluded.rest)sql";

}  // namespace

void Changes::put(std::string key, std::string value, std::uint64_t rest) {
  size_ += key.size() + value.size();
  rows_.insert_or_assign(std::move(key), Row{std::move(value), rest});
}

void Changes::erase(std::string key) {
  size_ += key.size();
  rows_.insert_or_assign(std::move(key), std::nullopt);
}

void Changes::erase(DurableStore::Range range) {
  if (range.from >= range.before) return;
  size_ += range.from.size() + range.before.size();
  rows_.erase(rows_.lower_bound(range.from), rows_.lower_bound(range.before));
  ranges_.push_back(std::move(range));
}

bool Changes::is_full() const {
  return size_ >= most_bytes_at_once || rows_.size() + ranges_.size() >= most_changes_at_once;
}

void Changes::add_queries(std::vector<Query>& queries, std::uint64_t store) const {
  using enum Array::Of;
  Array erased{bytea}, froms{bytea}, befores{bytea};
  for (const auto& [key, row] : rows_) {
    if (!row) erased.add(key);
  }
  for (const auto& [from, before] : ranges_) {
    froms.add(from);
    befores.add(before);
  }
  if (erased.count() + froms.count() > 0) {
    queries.emplace_back(erase_rows, store, std::move(erased), std::move(froms),
                         std::move(befores));
  }

  Array keys{bytea}, values{bytea}, rests{int8};
  for (const auto& [key, row] : rows_) {
    if (!row) continue;
    keys.add(key);
    values.add(row->value);
    rests.add(row->rest);
  }
  if (keys.count() == 0) return;
  queries.emplace_back(put_rows, store, std::move(keys), std::move(values), std::move(rests));
}

}  // namespace sakia::impl::postgres
