#pragma once

#include "buckets/collections/table.hpp"
#include "core/clock.hpp"

#include <deque>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Follows the rows of one eventual collection into the durable store, and its tombstones (erased
/// rows) out of it again. Each `stored` below is the table of all that is stored.
class EventualLog {
 public:
  /// For the tombstones that were read from the store.
  void load(const RowTable& stored, Time now);

  /// Rows are about to be stored. Replaces each by the latest for its key, and drops stale ones.
  void begin_storing(std::vector<Row>& rows, const RowTable& stored);
  /// Adds rows with no stamp, which remove reclaimed tombstones from the store along with a write.
  void add_removals(std::vector<Row>& rows);
  void end_storing(const std::vector<Row>& rows, bool is_stored, Time now);

  [[nodiscard]] bool has_tombstones() const { return !tombstones_.empty(); }
  [[nodiscard]] bool has_removals() const { return !reclaimed_.empty(); }
  /// Returns the tombstones from before `horizon`, which the replicas may drop.
  std::vector<Row> reclaim(const RowTable& stored, Time horizon);

 private:
  std::map<std::string, Row> storing_;
  std::deque<std::pair<Time, Row>> tombstones_;  ///< With the times at which they were stored.
  std::set<std::string> reclaimed_;              ///< Keys whose tombstones only the store has.
};

}  // namespace sakia::impl
