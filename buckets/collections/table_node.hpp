// The node's private copy of a `RowTable`'s tree. It writes `layout`, and reads only values there.
#pragma once

#include "buckets/collections/arena.hpp"
#include "buckets/collections/layout.hpp"
#include "buckets/collections/row_summary.hpp"

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// A row, or a branch. It changes only while nothing but its parent holds it.
struct TableNode {
  using NodePtr = std::shared_ptr<TableNode>;
  struct Branch {
    std::vector<NodePtr> children;
    layout::Directory directory{};
    const TableNode* first_leaf = nullptr;
  };

  explicit TableNode(Lease its_room) : room{std::move(its_room)} {}

  static NodePtr make_leaf(const Arena& arena, const Row& row);
  /// Puts `leaf` in the tree, or takes `key` out of it if that is null. It must then be there.
  static void place(const Arena& arena, NodePtr& root, std::string_view key, const NodePtr& leaf);

  [[nodiscard]] layout::Ref ref() const {
    return room.extent().offset + (branch ? layout::to_branch : layout::to_leaf);
  }
  [[nodiscard]] const TableNode* first_leaf() const { return branch ? branch->first_leaf : this; }
  /// Of a branch: the only child that can have that key.
  [[nodiscard]] std::size_t child_for(std::string_view wanted) const;

  // Of a leaf.
  [[nodiscard]] bool is_erased() const { return summary.count == 0; }
  [[nodiscard]] std::string_view value() const;

  Lease room;
  RowSummary summary;
  std::unique_ptr<Branch> branch;  ///< Null for a leaf.
  std::string key;

 private:
  static NodePtr make_branch(const Arena& arena, std::vector<NodePtr> children);
  /// Replaces a branch by a copy, if another table has it too.
  static TableNode& unshare(const Arena& arena, NodePtr& slot);
  /// These three may leave this branch too full or too empty, for its parent to mend.
  void place_below(const Arena& arena, std::string_view wanted, const NodePtr& leaf);
  /// Splits that child, or joins it with a neighbour, if it needs that. Returns whether it did.
  bool rebalance(const Arena& arena, std::size_t child);
  /// After a change of its children, or of their first rows.
  void index();
  void sum_up();
  [[nodiscard]] layout::Branch& shared() const {
    return *reinterpret_cast<layout::Branch*>(room.data());
  }
};

}  // namespace sakia::impl
