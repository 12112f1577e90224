// The rows of collections, as they travel and are stored. docs/collections.md has the rules.
#pragma once

#include <sakia/time.hpp>
#include "buckets/key_range.hpp"
#include "core/clock.hpp"
#include "core/plan.hpp"

#include <algorithm>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace sakia::impl {

/// A reading of a `StampClock`. No two writes have the same; the default is before all.
struct Stamp {
  std::uint64_t time = 0;    ///< Nanoseconds since 1970, or later than the last that was seen.
  std::uint64_t origin = 0;  ///< Of the clock.

  friend auto operator<=>(const Stamp&, const Stamp&) = default;
  auto fields() { return std::tie(time, origin); }
};

/// A hybrid logical clock.
struct StampClock {
  /// Later than `seen`, and than every stamp that it has given.
  Stamp next(Time now, Stamp seen) {
    const auto time = std::max<Duration::rep>(now.time_since_epoch().count(), 0);
    last = std::max({static_cast<std::uint64_t>(time), last + 1, seen.time + 1});
    return {last, origin};
  }

  std::uint64_t origin = 0;  ///< No other clock has the same.
  std::uint64_t last = 0;
};

struct Row {
  /// Of two rows for one key, the greater wins. A tombstone follows the row whose stamp it has.
  using Order = std::pair<Stamp, bool>;

  std::string key;
  std::shared_ptr<const std::string> value;  ///< Null if it is erased.
  Stamp stamp{};
  Time expires = never;

  [[nodiscard]] bool is_there_at(Time now) const { return value && expires > now; }
  [[nodiscard]] Order order() const { return {stamp, !value}; }
  [[nodiscard]] std::size_t size() const { return key.size() + (value ? value->size() : 0); }
  auto fields() { return std::tie(key, value, stamp, expires); }
};

/// Of a row that is put at `now`. It is in whole milliseconds, as an export has it.
inline Time expiry_after(Time now, std::optional<Duration> ttl) {
  return ttl ? Time{std::chrono::ceil<std::chrono::milliseconds>(now + *ttl)} : never;
}

/// Numbers the leaders of a strong collection. 0 is none.
enum class Term : std::uint64_t {};

/// What has been written to one collection, with one row for each key.
struct Edits {
  std::string collection;
  std::vector<Row> rows;
  Term term{};  ///< Set for a strong collection, even with no rows: its leader has read it.

  [[nodiscard]] bool is_strong() const { return term != Term{}; }
  auto fields() { return std::tie(collection, rows, term); }
};

/// What one attempt did to its collections.
struct ReadWriteSet {
  struct Read {
    std::string key;
    Stamp stamp{};  ///< Of the row that it found.
    auto fields() { return std::tie(key, stamp); }
  };
  /// A leader stamps each row later than all that it has. So the rows in a range are the same as
  /// long as their number and their newest stamp are.
  struct Scan {
    KeyRange range;
    std::uint64_t count = 0;
    Stamp newest{};
    auto fields() { return std::tie(range, count, newest); }
  };
  struct Write {
    CollectionIndex collection = 0;
    Row row;                        ///< With no stamp or expiry yet.
    std::optional<Duration> ttl{};  ///< None for the collection's.
    auto fields() { return std::tie(collection, row, ttl); }
  };

  std::vector<Read> reads;  ///< Of its strong collection, if it was to note them.
  std::vector<Write> writes;
  Stamp seen{};               ///< No row that it could read is later.
  std::vector<Scan> scans{};  ///< As `reads`.

  auto fields() { return std::tie(reads, writes, seen, scans); }
};

}  // namespace sakia::impl
