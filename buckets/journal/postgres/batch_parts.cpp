#include "buckets/journal/postgres/batch_parts.hpp"

#include "buckets/journal/postgres/row_format.hpp"

#include <utility>

namespace sakia::impl::postgres {
namespace {

constexpr std::size_t chunks_at_once = 4;

constexpr const char* close_partitions = "SELECT sakia.close_partitions($1::int8)";
constexpr const char* put_chunk = R"sql(
INSERT INTO sakia.chunks VALUES
($1::int8, sakia.head($2::bytea), sakia.digest($2), $3::int8, sakia.tail($2), $4::bytea))sql";

}  // namespace

void BatchParts::put(const DurableStore::Write& object) {
  put_row(row_key(object.name), encode_details(object.details), object.bytes);
}

void BatchParts::erase_objects(std::string_view app) {
  ++size_.ranges;
  closes_partitions_ = true;
  changes().erase(objects_of(app));
}

void BatchParts::put(DurableStore::Space space, std::string_view key, std::string_view value) {
  put_row(row_key(space, key), {}, value);
}

void BatchParts::erase(DurableStore::Space space, std::string_view key) {
  size_.bytes += key.size();
  changes().erase(row_key(space, key));
}

void BatchParts::erase(DurableStore::Space space, const DurableStore::Range& range) {
  ++size_.ranges;
  changes().erase(row_range(space, range));
}

bool BatchParts::claim(std::string_view key, std::string_view former, std::string_view value) {
  size_.bytes += key.size() + value.size();
  return conditional_.claim(key, former, value);
}

void BatchParts::release(std::string_view key, std::string_view value) {
  size_.bytes += key.size();
  conditional_.release(key, value);
}

std::vector<Query> BatchParts::take_last_part() {
  std::vector<Query> part = take_part();
  conditional_.add_query(part, store_);
  return part;
}

std::vector<Query> BatchParts::take_part() {
  std::vector<Query> part;
  // It comes first, so that the erasing finds all that the partitions have written.
  if (std::exchange(closes_partitions_, false)) part.emplace_back(close_partitions, store_);
  std::exchange(changes_, {}).add_queries(part, store_);
  return part;
}

void BatchParts::put_row(std::string key, std::string front, std::string_view bytes) {
  size_.bytes += key.size() + front.size() + bytes.size();
  if (bytes.size() <= chunk_size) {
    front += bytes;
    return changes().put(std::move(key), std::move(front), 0);
  }
  // All chunks are sent here, so that a later change of the same key finds them in the table.
  changes().put(key, std::move(front), bytes.size());
  std::vector<Query> part = take_part();
  for (std::size_t at = 0; at < bytes.size();) {
    for (std::size_t i = 0; i < chunks_at_once && at < bytes.size(); ++i, at += chunk_size) {
      part.emplace_back(put_chunk, store_, key, at, bytes.substr(at, chunk_size));
    }
    send_(std::exchange(part, {}));
  }
}

Changes& BatchParts::changes() {
  if (changes_.is_full()) send_(take_part());
  return changes_;
}

}  // namespace sakia::impl::postgres
