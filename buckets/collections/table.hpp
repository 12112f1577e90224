#pragma once

#include "buckets/collections/layout.hpp"
#include "buckets/row.hpp"
#include "buckets/store/segment.hpp"

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

namespace sakia::impl {

class AppQuotas;

/// The memory of all collections on a node. Copies share it. Functions may put no more past their
/// app's part of `limit`, while what other nodes have committed is taken far beyond it.
struct CollectionBudget {
  explicit CollectionBudget(std::uint64_t most, std::uint32_t app_percent = 100);

  std::uint64_t limit;
  std::shared_ptr<Quota> quota;
  std::shared_ptr<AppQuotas> apps;
};

/// The shared memory of one app's tables. Thread-safe.
struct Arena {
  /// `hash_seed` should be random, so that nobody can choose keys that collide.
  Arena(CollectionBudget shared, std::uint64_t hash_seed);

  /// Whether the app may take `size` more.
  [[nodiscard]] bool has_room(std::uint64_t size = 1) const;
  /// The most that it may take now.
  [[nodiscard]] std::uint64_t allowance() const;

  const CollectionBudget budget;
  const std::uint64_t seed;
  const std::shared_ptr<const AppQuota> own;
  const std::shared_ptr<Segment> segment;
};

/// The rows of a collection at one moment. A copy takes no time, and later changes leave it alone.
/// Executors read it through `layout`. The node has a private copy of that trie.
class RowTable {
  struct Node;

 public:
  /// Goes through a copy of a table, in no order.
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
  };

  explicit RowTable(std::shared_ptr<Arena> arena) : arena_{std::move(arena)} {}

  /// The default, unless it has that key, erased or not.
  [[nodiscard]] Stamp stamp_of(std::string_view key) const;
  [[nodiscard]] std::optional<std::string_view> find(std::string_view key) const;
  /// The rows whose keys start with `prefix`, in the order of their keys.
  [[nodiscard]] std::vector<View> sorted(std::string_view prefix) const;
  [[nodiscard]] std::vector<Row> erased() const;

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
  /// These two leave out erased rows.
  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  /// Of all the rows that it has been given.
  [[nodiscard]] Stamp newest() const { return newest_; }

 private:
  using NodePtr = std::shared_ptr<Node>;

  template <class Visit>
  void for_each_leaf(Visit visit) const;
  [[nodiscard]] const Node* leaf_of(std::string_view key) const;
  [[nodiscard]] NodePtr make_leaf(const Row& row) const;
  [[nodiscard]] NodePtr make_branch(const Node* like) const;
  /// A null `leaf` removes the key.
  void place(NodePtr& slot, std::size_t depth, std::string_view key, const layout::Path& path,
             const NodePtr& leaf);

  std::shared_ptr<Arena> arena_;
  NodePtr root_;
  std::uint64_t count_ = 0;
  std::uint64_t bytes_ = 0;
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
};

}  // namespace sakia::impl
