#include "buckets/collections/layout.hpp"

#include <endian.h>

namespace sakia::impl::layout {
namespace {

const Branch& branch_at(const char* segment, Ref ref) {
  return *reinterpret_cast<const Branch*>(segment + ref - to_branch);
}

const Leaf& leaf_at(const char* segment, Ref ref) {
  return *reinterpret_cast<const Leaf*>(segment + ref - to_leaf);
}

Found row_in(const Leaf& leaf) {
  const auto* start = reinterpret_cast<const char*>(&leaf);
  return {{start + sizeof leaf, leaf.key_size}, {start + leaf.value_offset(), leaf.value_size}};
}

/// The only child that can have that key.
std::size_t child_for(const char* segment, const Branch& branch, std::string_view key) {
  const auto first_key = [&](std::size_t child) {
    return row_in(leaf_at(segment, branch.first_leaves[child])).key;
  };
  return std::max<std::size_t>(branch.directory.rank(key, first_key), 1) - 1;
}

/// Returns false once `visit` has.
// NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree, which is balanced
bool scan_under(const Reader& table, Ref ref, std::string_view from,
                const std::function<bool(Found)>& visit) {
  if ((ref & to_leaf) != 0) {
    const Leaf& leaf = leaf_at(table.segment, ref);
    return leaf.expires <= table.now || row_in(leaf).key < from || visit(row_in(leaf));
  }
  const Branch& branch = branch_at(table.segment, ref);
  if (branch.expires <= table.now) return true;
  for (std::size_t child = from.empty() ? 0 : child_for(table.segment, branch, from);
       child < branch.directory.count; ++child, from = {}) {
    if (!scan_under(table, branch.children[child], from, visit)) return false;
  }
  return true;
}

}  // namespace

std::uint64_t Directory::head_of(std::string_view key) const {
  std::uint64_t bytes = 0;
  key.copy(reinterpret_cast<char*>(&bytes), sizeof bytes, prefix_size);
  return be64toh(bytes);
}

std::optional<Found> Reader::find(std::string_view key) const {
  Ref next = root;
  while ((next & to_branch) != 0) {
    const Branch& branch = branch_at(segment, next);
    next = branch.children[child_for(segment, branch, key)];
  }
  if (next == 0) return std::nullopt;
  const Leaf& leaf = leaf_at(segment, next);
  if (leaf.expires <= now || row_in(leaf).key != key) return std::nullopt;
  return row_in(leaf);
}

void Reader::scan(std::string_view from, const std::function<bool(Found)>& visit) const {
  if (root != 0) scan_under(*this, root, from, visit);
}

}  // namespace sakia::impl::layout
