#pragma once

#include "buckets/collections/arena.hpp"
#include "buckets/collections/layout.hpp"
#include "buckets/collections/row_summary.hpp"
#include "buckets/row.hpp"

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace sakia::impl {

struct TableNode;

/// The rows of a collection at one moment. A copy takes no time, and later changes leave it alone.
/// Executors read it through `layout`. A row that has expired stays until it is erased, and only
/// the calls that take a time leave it out.
class RowTable {
  using Node = TableNode;

 public:
  /// Goes through a copy of a table.
  class Cursor {
   public:
    explicit Cursor(const RowTable& table);
    /// About `size` bytes of further rows, erased ones too.
    std::vector<Row> take(std::size_t size);
    [[nodiscard]] bool is_done() const { return ahead_.empty(); }

   private:
    std::vector<std::shared_ptr<const Node>> ahead_;
  };

  /// A row that is not erased. It is valid while the table is unchanged.
  struct View {
    std::string_view key;
    std::string_view value;
    Time expires = never;
  };

  using Summary = RowSummary;

  explicit RowTable(std::shared_ptr<Arena> arena) : arena_{std::move(arena)} {}

  /// The default, unless it has that key, erased or not.
  [[nodiscard]] Stamp stamp_of(std::string_view key) const;
  [[nodiscard]] Time expiry_of(std::string_view key) const;
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  /// The rows whose keys start with `prefix`, in the order of their keys.
  [[nodiscard]] std::vector<View> sorted(std::string_view prefix, Time now = layout::always) const;
  [[nodiscard]] std::vector<Row> erased() const;
  /// Tombstones for so many of the rows that have expired, with those rows' stamps.
  [[nodiscard]] std::vector<Row> expired(Time now, std::size_t most) const;
  /// Its time does not depend on how many rows the range has.
  [[nodiscard]] Summary summary(const KeyRange& range) const;
  /// Whether an attempt's reads and scans would find the same here.
  [[nodiscard]] bool agrees_with(const ReadWriteSet& found) const;
  /// Whether `merge` would take it.
  [[nodiscard]] bool is_news(const Row& row) const;

  /// An erased row stays, as a tombstone with its stamp.
  void set(const Row& row);
  /// As `set`, but an erased row leaves no tombstone.
  void apply(const Row& row);
  /// Sets it, unless the table has a later one.
  void merge(const Row& row);
  /// Drops all tombstones.
  void purge();

  [[nodiscard]] const Arena& arena() const { return *arena_; }
  [[nodiscard]] layout::Ref root() const;
  /// These three leave out erased rows.
  [[nodiscard]] std::uint64_t count() const { return summary().count; }
  [[nodiscard]] std::uint64_t bytes() const { return summary().bytes; }
  [[nodiscard]] Time first_expiry() const { return summary().first_expiry; }
  /// Of all the rows that it has been given.
  [[nodiscard]] Stamp newest() const { return newest_; }

 private:
  using NodePtr = std::shared_ptr<Node>;

  /// Visits the leaves in order, from that key on, until `visit` returns false. It skips each node
  /// whose summary `enter` refuses.
  template <class Enter, class Visit>
  void walk(std::string_view from, Enter enter, Visit visit) const;
  [[nodiscard]] const Node* leaf_of(std::string_view key) const;
  [[nodiscard]] Summary summary() const;

  std::shared_ptr<Arena> arena_;
  NodePtr root_;
  Stamp newest_;
};

/// Rows of one moment, in the order of their keys.
struct RowSnapshot {
  RowTable table;
  std::vector<RowTable::View> rows;
};

/// What an attempt reads: a table for each of `FunctionPlan::collections`, all in one arena.
struct Views {
  std::vector<RowTable> tables;
  bool notes_reads = false;  ///< Of its strong collection.
  /// It does not see the rows that have expired by these times.
  Time eventual_time = layout::always;
  Time strong_time = layout::always;
};

}  // namespace sakia::impl
