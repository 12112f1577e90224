#pragma once

#include "cli/cluster/redis/format.hpp"

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl::redis {

/// The changes in a store's `log`, as they would end. A node would have applied them to the tables,
/// but a migration changes nothing in Redis. They are of one batch, and large values are only
/// named.
class PendingBatch {
 public:
  /// By key. None stands for an erased one.
  using Values = std::map<std::string, std::optional<std::string>, std::less<>>;

  /// The pages must come in their order. Throws `Damaged`.
  void add_page(std::string_view page);

  /// Whether the batch replaces or erases what the table has under `key`.
  [[nodiscard]] bool hides(Table table, std::string_view key) const;
  [[nodiscard]] const Values& values(Table table) const { return changes_of(table).values; }

 private:
  struct Changes {
    void erase_range(std::string from, std::string before);

    Values values;
    /// Each range's end by its start. No two overlap.
    std::map<std::string, std::string, std::less<>> erased_ranges;
  };

  [[nodiscard]] const Changes& changes_of(Table table) const {
    return changes_.at(static_cast<std::size_t>(table));
  }

  std::array<Changes, table_count> changes_;
};

}  // namespace sakia::impl::redis
