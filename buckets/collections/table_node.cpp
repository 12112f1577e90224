#include "buckets/collections/table_node.hpp"

#include <sakia/error.hpp>
#include "core/units.hpp"

#include <algorithm>
#include <cstring>

namespace sakia::impl {
namespace {

/// Of any branch but the root.
constexpr std::size_t fewest_children = layout::fan_out / 4;

Lease room_in(const Arena& arena, std::uint64_t size) {
  const std::uint64_t aligned = round_up(size, block_alignment);
  if (const auto offset = arena.segment->allocate(aligned))
    return {arena.segment, {*offset, aligned}};
  throw Error{"collections take " + format_size(arena.budget.quota->taken) +
              " on this node, far more than its store's size"};
}

}  // namespace

TableNode::NodePtr TableNode::make_leaf(const Arena& arena, const Row& row) {
  const std::string_view value = row.value ? std::string_view{*row.value} : "";
  const layout::Leaf head{row.value ? row.expires : layout::always,
                          static_cast<std::uint32_t>(row.key.size()),
                          static_cast<std::uint32_t>(value.size())};
  // An erased row takes room too, so that it counts against the budget.
  auto leaf = std::make_shared<TableNode>(room_in(arena, head.value_offset() + value.size()));
  char* start = leaf->room.data();
  std::memcpy(start, &head, sizeof head);
  std::ranges::copy(row.key, start + sizeof head);
  std::ranges::copy(value, start + head.value_offset());
  leaf->key = row.key;
  if (row.value) leaf->summary = {1, row.size(), row.expires, row.expires};
  leaf->summary.newest = row.stamp;
  return leaf;
}

std::string_view TableNode::value() const {
  const layout::Leaf head{.key_size = static_cast<std::uint32_t>(key.size())};
  return {room.data() + head.value_offset(), summary.bytes - key.size()};
}

std::size_t TableNode::child_for(std::string_view wanted) const {
  const auto first_key = [this](std::size_t child) {
    return std::string_view{branch->children[child]->first_leaf()->key};
  };
  return std::max<std::size_t>(branch->directory.rank(wanted, first_key), 1) - 1;
}

TableNode::NodePtr TableNode::make_branch(const Arena& arena, std::vector<NodePtr> children) {
  auto made = std::make_shared<TableNode>(room_in(arena, sizeof(layout::Branch)));
  made->branch = std::make_unique<Branch>(Branch{std::move(children)});
  return made;
}

TableNode& TableNode::unshare(const Arena& arena, NodePtr& slot) {
  if (slot.use_count() == 1) return *slot;
  NodePtr copy = make_branch(arena, {});
  *copy->branch = *slot->branch;
  copy->summary = slot->summary;
  copy->shared() = slot->shared();
  slot = std::move(copy);
  return *slot;
}

void TableNode::sum_up() {
  summary = {};
  for (const NodePtr& child : branch->children) summary.add(child->summary);
  shared().expires = summary.last_expiry;
}

void TableNode::index() {
  const std::vector<NodePtr>& children = branch->children;
  if (children.empty() || children.size() > layout::fan_out) return;
  branch->first_leaf = children.front()->first_leaf();
  const std::string& lowest = branch->first_leaf->key;
  layout::Directory& directory = branch->directory;
  directory.count = static_cast<std::uint32_t>(children.size());
  directory.prefix_size = static_cast<std::uint32_t>(
      std::ranges::mismatch(lowest, children.back()->first_leaf()->key).in1 - lowest.begin());
  for (std::size_t child = 0; child < children.size(); ++child) {
    const TableNode& first = *children[child]->first_leaf();
    directory.heads[child] = directory.head_of(first.key);
    shared().children[child] = children[child]->ref();
    shared().first_leaves[child] = first.ref();
  }
  shared().directory = directory;
  sum_up();
}

bool TableNode::rebalance(const Arena& arena, std::size_t child) {
  std::vector<NodePtr>& children = branch->children;
  const auto after = [&] { return children.begin() + static_cast<std::ptrdiff_t>(child) + 1; };
  const std::size_t size = children[child]->branch->children.size();
  if (size >= fewest_children && size <= layout::fan_out) return false;
  if (size < fewest_children) {
    if (after() == children.end()) --child;
    std::ranges::copy((*after())->branch->children,
                      std::back_inserter(unshare(arena, children[child]).branch->children));
    children.erase(after());
  }
  std::vector<NodePtr>& below = children[child]->branch->children;
  if (below.size() > layout::fan_out) {
    const auto middle = below.begin() + std::ssize(below) / 2;
    (*children.insert(after(), make_branch(arena, {middle, below.end()})))->index();
    below.erase(middle, below.end());
    below.shrink_to_fit();
  }
  children[child]->index();
  return true;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree, which is balanced
void TableNode::place_below(const Arena& arena, std::string_view wanted, const NodePtr& leaf) {
  std::vector<NodePtr>& children = branch->children;
  const std::size_t child = child_for(wanted);
  const auto slot = children.begin() + static_cast<std::ptrdiff_t>(child);
  if ((*slot)->branch) {
    const layout::Ref first = (*slot)->first_leaf()->ref();
    unshare(arena, *slot).place_below(arena, wanted, leaf);
    if (rebalance(arena, child) || children[child]->first_leaf()->ref() != first) return index();
    shared().children[child] = children[child]->ref();
    return sum_up();
  }
  if (!leaf) {
    children.erase(slot);
  } else if ((*slot)->key == wanted) {
    *slot = leaf;
  } else {
    children.insert((*slot)->key < wanted ? slot + 1 : slot, leaf);
  }
  index();
}

void TableNode::place(const Arena& arena, NodePtr& root, std::string_view key,
                      const NodePtr& leaf) {
  if (!root) {
    root = make_branch(arena, {leaf});
    return root->index();
  }
  unshare(arena, root).place_below(arena, key, leaf);
  const std::vector<NodePtr>& children = root->branch->children;
  if (children.size() > layout::fan_out) {
    root = make_branch(arena, {root});
    root->rebalance(arena, 0);
    root->index();
  } else if (children.empty()) {
    root.reset();
  } else if (children.size() == 1 && children.front()->branch) {
    root = NodePtr{children.front()};
  }
}

}  // namespace sakia::impl
