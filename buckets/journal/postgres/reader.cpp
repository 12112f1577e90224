#include "buckets/journal/postgres/reader.hpp"

#include "buckets/journal/postgres/row_format.hpp"
#include "buckets/journal/postgres/snapshot.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <array>

namespace sakia::impl::postgres {
namespace {

/// A scan's pages grow, since many scans stop early.
constexpr std::size_t first_page_rows = 16;
constexpr std::size_t most_page_rows = 1024;
/// A page ends with the row that reaches it.
constexpr std::size_t page_size = 4 * limits::mib;

constexpr const char* select_row = R"sql(
SELECT value, rest FROM sakia.rows
WHERE store = $1::int8 AND key = sakia.head($2::bytea) AND digest = sakia.digest($2))sql";

/// It leaves out long values, so that its answer is bounded.
constexpr const char* select_records = R"sql(
SELECT place - 1, hit.* FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (whole, place), LATERAL (
  SELECT rest IS NULL AND length(value) <= 4096, CASE WHEN length(value) <= 4096 THEN value END
  FROM sakia.rows
  WHERE store = $1::int8 AND key = sakia.head(whole) AND digest = sakia.digest(whole)
  OFFSET 0) AS hit)sql";

constexpr const char* select_chunks = R"sql(
SELECT start, bytes FROM sakia.chunks
WHERE store = $1::int8 AND key = sakia.head($2::bytea) AND digest = sakia.digest($2)
  AND start >= $3::int8 AND start < $3 + $4::int8
ORDER BY start)sql";

/// `length` reads no value that is stored out of line, so those beyond the page cost nothing.
std::string select_page(const std::string& order) {
  return R"sql(
SELECT key || tail, value, rest FROM (
  SELECT *, sum(length(key) + length(tail) + length(value)) OVER (
    ORDER BY )sql" +
         order + R"sql( ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS earlier
  FROM (
    SELECT key, tail, CASE WHEN $6::int8 = 1 THEN value ELSE '' END AS value, rest FROM sakia.rows
    WHERE store = $1::int8 AND key BETWEEN sakia.head($2::bytea) AND sakia.head($3::bytea)
      AND key || tail >= $2 AND key || tail < $3
    ORDER BY )sql" +
         order + R"sql( LIMIT $4::int8) AS page) AS sized
WHERE coalesce(earlier, 0) < $5::int8 ORDER BY )sql" +
         order;
}

}  // namespace

void Reader::write(const std::function<void(Batch&)>& /*fill*/) {
  throw UsageError{"the store is open only for reading"};
}

bool Reader::settle() { throw UsageError{"the store is open only for reading"}; }

std::optional<DurableStore::Details> Reader::get(const Name& name, const Allocate& allocate) {
  Details details;
  const bool is_found = read(row_key(name), [&](std::string_view& front, std::uint64_t rest) {
    details = take_details(front);
    return allocate(front.size() + rest).data();
  });
  return is_found ? std::optional{std::move(details)} : std::nullopt;
}

std::optional<std::string> Reader::get(Space space, std::string_view key) {
  std::string bytes;
  const bool is_found = read(row_key(space, key), [&](std::string_view& front, std::uint64_t rest) {
    bytes.resize(front.size() + rest);
    return bytes.data();
  });
  return is_found ? std::optional{std::move(bytes)} : std::nullopt;
}

std::vector<std::optional<std::string>> Reader::get_records(std::span<const std::string> keys) {
  std::vector<std::optional<std::string>> values(keys.size());
  for (std::size_t first = 0; first < keys.size(); first += most_page_rows) {
    Array wanted{Array::Of::bytea};
    for (const auto& key : keys.subspan(first, std::min(most_page_rows, keys.size() - first))) {
      wanted.add(row_key(Space::records, key));
    }
    const Rows found = source_->run(Query{select_records, id_, std::move(wanted)});
    for (std::size_t i = 0; i < found.size(); ++i) {
      const std::size_t at = first + found.number(i, 0);
      const bool is_whole = found.number(i, 1) != 0;
      values.at(at) = is_whole ? std::string{found.bytes(i, 2)} : get(Space::records, keys[at]);
    }
  }
  return values;
}

void Reader::scan(Space space, const Range& range, Order order, const Visit& visit) {
  scan_rows(row_range(space, range), order, true,
            [&](std::string_view key, std::string_view value, std::uint64_t rest) {
              key.remove_prefix(1);
              if (rest == 0) return visit(key, value);
              const auto whole = get(space, key);
              return !whole || visit(key, *whole);
            });
}

void Reader::list_objects(const std::function<void(const Name&)>& visit) {
  scan_rows(all_objects(), Order::rising, false, [&](std::string_view key, auto, auto) {
    visit(name_in(key));
    return true;
  });
}

bool Reader::read(const std::string& key, const Place& place_for) {
  const Query query{select_row, id_, key};
  /// Gives the place for the chunks.
  const auto take_front = [&](const Rows& row) {
    std::string_view front = row.bytes(0, 0);
    const std::uint64_t rest = row.number(0, 1);
    char* const place = place_for(front, rest);
    return std::span{std::ranges::copy(front, place).out, rest};
  };
  Rows row = source_->run(query);
  if (row.size() == 0) return false;
  if (row.number(0, 1) == 0) {
    take_front(row);
    return true;
  }
  // The row and its chunks must be of one moment.
  source_->use([&](Connection& connection) {
    const bool is_snapshot = connection.is_in_transaction();
    if (!is_snapshot) row = connection.run(std::array{Query{begin_reading}, query});
    if (row.size() > 0) read_chunks(connection, key, take_front(row));
    if (!is_snapshot) connection.run(Query{"COMMIT"});
  });
  return row.size() > 0;
}

void Reader::read_chunks(Connection& connection, const std::string& key,
                         std::span<char> place) const {
  const auto fail = [&] {
    throw Error{"the value of " + quote(key) + " in " + source_->name() +
                " is damaged; restore a backup"};
  };
  for (std::size_t filled = 0; filled < place.size();) {
    const Rows chunks = connection.run(Query{select_chunks, id_, key, filled, page_size});
    if (chunks.size() == 0) fail();
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      const std::string_view bytes = chunks.bytes(i, 1);
      if (chunks.number(i, 0) != filled || bytes.empty() || bytes.size() > place.size() - filled) {
        fail();
      }
      std::ranges::copy(bytes, place.data() + filled);
      filled += bytes.size();
    }
  }
}

void Reader::scan_rows(Range range, Order order, bool wants_values, const VisitRow& visit) {
  static const std::string rising = select_page("key, tail");
  static const std::string falling = select_page("key DESC, tail DESC");
  const char* statement = (order == Order::rising ? rising : falling).c_str();
  for (std::size_t most = first_page_rows; range.from < range.before;
       most = std::min(4 * most, most_page_rows)) {
    const Rows page = source_->run(
        Query{statement, id_, range.from, range.before, most, page_size, wants_values ? 1U : 0U});
    std::size_t size = 0;
    for (std::size_t i = 0; i < page.size(); ++i) {
      if (!visit(page.bytes(i, 0), page.bytes(i, 1), page.number(i, 2))) return;
      size += page.bytes(i, 0).size() + page.bytes(i, 1).size();
    }
    if (page.size() < most && size < page_size) return;
    std::string last{page.bytes(page.size() - 1, 0)};
    if (order == Order::rising) {
      range.from = last + '\0';
    } else {
      range.before = std::move(last);
    }
  }
}

}  // namespace sakia::impl::postgres
