// The rows of collections, as they travel and are stored. docs/collections.md has the rules.
#pragma once

#include "core/plan.hpp"

#include <compare>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace sakia::impl {

/// A reading of a hybrid logical clock. No two writes have the same; the default is before all.
struct Stamp {
  std::uint64_t time = 0;    ///< Nanoseconds since 1970, or later than the last that was seen.
  std::uint64_t origin = 0;  ///< Of the clock.

  friend auto operator<=>(const Stamp&, const Stamp&) = default;
  auto fields() { return std::tie(time, origin); }
};

struct Row {
  std::string key;
  std::shared_ptr<const std::string> value;  ///< Null if it is erased.
  Stamp stamp{};

  [[nodiscard]] std::size_t size() const { return key.size() + (value ? value->size() : 0); }
  auto fields() { return std::tie(key, value, stamp); }
};

/// One leader's time as such. 0 is none.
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
  struct Write {
    CollectionIndex collection = 0;
    Row row;  ///< With no stamp yet.
    auto fields() { return std::tie(collection, row); }
  };

  std::vector<Read> reads;  ///< Of its strong collection, if it was to note them.
  std::vector<Write> writes;
  Stamp seen{};  ///< No row that it could read is later.

  auto fields() { return std::tie(reads, writes, seen); }
};

}  // namespace sakia::impl
