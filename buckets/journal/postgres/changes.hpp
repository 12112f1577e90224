#pragma once

#include "buckets/durable_store.hpp"
#include "buckets/journal/postgres/query.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl::postgres {

/// Changes to rows, folded so that each key has at most one, and erasing can come before putting.
class Changes {
 public:
  /// `rest` is the size of what follows in chunks.
  void put(std::string key, std::string value, std::uint64_t rest);
  void erase(std::string key);
  void erase(DurableStore::Range range);

  /// Whether they are enough for one round trip.
  [[nodiscard]] bool is_full() const;

  /// Adds the statements that make them in a store. Rows are put in the order of their keys.
  void add_queries(std::vector<Query>& queries, std::uint64_t store) const;

 private:
  struct Row {
    std::string value;
    std::uint64_t rest = 0;
  };

  std::map<std::string, std::optional<Row>> rows_;  ///< None for one that is erased.
  std::vector<DurableStore::Range> ranges_;
  std::size_t size_ = 0;  ///< With what was folded away.
};

}  // namespace sakia::impl::postgres
