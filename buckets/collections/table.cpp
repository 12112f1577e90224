#include "buckets/collections/table.hpp"

#include <sakia/error.hpp>
#include "buckets/store/app_quota.hpp"
#include "core/limits.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <cstring>

namespace sakia::impl {
namespace {

Lease room_in(const Arena& arena, std::uint64_t size) {
  const std::uint64_t aligned = round_up(size, block_alignment);
  if (const auto offset = arena.segment->allocate(aligned))
    return {arena.segment, {*offset, aligned}};
  throw Error{"collections take " + format_size(arena.budget.quota->taken) +
              " on this node, far more than its store's size"};
}

}  // namespace

CollectionBudget::CollectionBudget(std::uint64_t most, std::uint32_t app_percent)
    : limit{most},
      quota{std::make_shared<Quota>(most + 64 * limits::gib)},
      apps{std::make_shared<AppQuotas>(app_percent)} {}

Arena::Arena(CollectionBudget shared, std::uint64_t hash_seed)
    : budget{std::move(shared)},
      seed{hash_seed},
      own{std::make_shared<const AppQuota>(
          AppQuota{budget.apps, budget.apps->usage_of({}), &AppUsage::memory, budget.limit})},
      segment{std::make_shared<Segment>(
          SegmentKind::collections, make_shared_memory("sakia-collections", budget.quota->limit),
          budget.quota->limit, budget.quota, own)} {}

bool Arena::has_room(std::uint64_t size) const { return own->fits(size, budget.quota->taken); }

std::uint64_t Arena::allowance() const { return own->allowance(); }

struct RowTable::Node {
  using Children = std::array<NodePtr, layout::fan_out>;

  explicit Node(Lease its_room) : room{std::move(its_room)} {}

  static layout::Ref ref_to(const NodePtr& node) {
    if (!node || node->is_erased) return 0;
    return node->room.extent().offset + (node->children ? layout::to_branch : layout::to_leaf);
  }
  void publish(std::size_t child) const {
    (*reinterpret_cast<layout::Branch*>(room.data()))[child] = ref_to((*children)[child]);
  }
  [[nodiscard]] std::string_view value() const {
    return {room.data() + sizes.value_offset(), sizes.value_size};
  }

  Lease room;
  std::unique_ptr<Children> children;  ///< Null for a leaf, which has the rest.
  std::string key;
  layout::Leaf sizes;
  Stamp stamp;
  bool is_erased = false;
};

RowTable::Cursor::Cursor(const RowTable& table) {
  if (table.root_) ahead_.push_back(table.root_);
}

std::vector<Row> RowTable::Cursor::take(std::size_t size) {
  std::vector<Row> rows;
  for (std::size_t taken = 0; taken < size && !ahead_.empty();) {
    const auto node = std::move(ahead_.back());
    ahead_.pop_back();
    if (node->children) {
      std::ranges::copy_if(*node->children, std::back_inserter(ahead_),
                           [](const NodePtr& child) { return child != nullptr; });
      continue;
    }
    rows.push_back({node->key,
                    node->is_erased ? nullptr : std::make_shared<const std::string>(node->value()),
                    node->stamp});
    taken += sizeof(Row) + rows.back().size();
  }
  return rows;
}

layout::Ref RowTable::root() const { return Node::ref_to(root_); }

const RowTable::Node* RowTable::leaf_of(std::string_view key) const {
  const layout::Path path{key, arena_->seed};
  const Node* node = root_.get();
  for (std::size_t depth = 0; node != nullptr && node->children; ++depth) {
    node = (*node->children)[path.at(depth)].get();
  }
  return node != nullptr && node->key == key ? node : nullptr;
}

Stamp RowTable::stamp_of(std::string_view key) const {
  const Node* leaf = leaf_of(key);
  return leaf == nullptr ? Stamp{} : leaf->stamp;
}

std::optional<std::string_view> RowTable::find(std::string_view key) const {
  const Node* leaf = leaf_of(key);
  if (leaf == nullptr || leaf->is_erased) return std::nullopt;
  return leaf->value();
}

RowTable::NodePtr RowTable::make_leaf(const Row& row) const {
  const std::string_view value = row.value ? std::string_view{*row.value} : "";
  const layout::Leaf sizes{static_cast<std::uint32_t>(row.key.size()),
                           static_cast<std::uint32_t>(value.size())};
  // An erased row takes room too, so that it counts against the budget.
  auto leaf = std::make_shared<Node>(room_in(*arena_, sizes.value_offset() + value.size()));
  char* start = leaf->room.data();
  std::memcpy(start, &sizes, sizeof sizes);
  std::ranges::copy(row.key, start + sizeof sizes);
  std::ranges::copy(value, start + sizes.value_offset());
  leaf->key = row.key;
  leaf->sizes = sizes;
  leaf->stamp = row.stamp;
  leaf->is_erased = !row.value;
  return leaf;
}

RowTable::NodePtr RowTable::make_branch(const Node* like) const {
  auto branch = std::make_shared<Node>(room_in(*arena_, sizeof(layout::Branch)));
  if (like == nullptr) {
    branch->children = std::make_unique<Node::Children>();
    std::memset(branch->room.data(), 0, sizeof(layout::Branch));
  } else {
    branch->children = std::make_unique<Node::Children>(*like->children);
    std::memcpy(branch->room.data(), like->room.data(), sizeof(layout::Branch));
  }
  return branch;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a path is long
void RowTable::place(NodePtr& slot, std::size_t depth, std::string_view key,
                     const layout::Path& path, const NodePtr& leaf) {
  if (!slot || (!slot->children && slot->key == key)) {
    if (slot && !slot->is_erased) {
      --count_;
      bytes_ -= key.size() + slot->sizes.value_size;
    }
    slot = leaf;
    if (!leaf || leaf->is_erased) return;
    ++count_;
    bytes_ += key.size() + leaf->sizes.value_size;
    return;
  }
  if (!slot->children) {
    if (!leaf) return;
    const std::size_t other = layout::Path{slot->key, arena_->seed}.at(depth);
    NodePtr branch = make_branch(nullptr);
    (*branch->children)[other] = std::exchange(slot, branch);
    slot->publish(other);
  } else if (slot.use_count() > 1) {
    slot = make_branch(slot.get());
  }
  Node::Children& children = *slot->children;
  place(children[path.at(depth)], depth + 1, key, path, leaf);
  slot->publish(path.at(depth));
  if (leaf || std::ranges::count(children, nullptr) + 1 < std::ssize(children)) return;
  // A branch with one leaf gives way to that.
  const NodePtr last =
      *std::ranges::max_element(children, {}, [](auto& c) { return c != nullptr; });
  if (!last || !last->children) slot = last;
}

void RowTable::set(const Row& row) {
  place(root_, 0, row.key, {row.key, arena_->seed}, make_leaf(row));
  newest_ = std::max(newest_, row.stamp);
}

void RowTable::apply(const Row& row) {
  if (row.value) return set(row);
  place(root_, 0, row.key, {row.key, arena_->seed}, nullptr);
}

void RowTable::merge(const Row& row) {
  if (stamp_of(row.key) < row.stamp) set(row);
}

void RowTable::purge() {
  for (const Row& row : erased()) apply(row);
}

template <class Visit>
void RowTable::for_each_leaf(Visit visit) const {
  for (std::vector<const Node*> ahead{root_.get()}; !ahead.empty();) {
    const Node* node = ahead.back();
    ahead.pop_back();
    if (node == nullptr) continue;
    if (!node->children) {
      visit(*node);
      continue;
    }
    for (const NodePtr& child : *node->children) ahead.push_back(child.get());
  }
}

std::vector<Row> RowTable::erased() const {
  std::vector<Row> rows;
  for_each_leaf([&](const Node& leaf) {
    if (leaf.is_erased) rows.push_back({leaf.key, nullptr, leaf.stamp});
  });
  return rows;
}

std::vector<RowTable::View> RowTable::sorted(std::string_view prefix) const {
  std::vector<View> rows;
  for_each_leaf([&](const Node& leaf) {
    if (!leaf.is_erased && leaf.key.starts_with(prefix)) rows.push_back({leaf.key, leaf.value()});
  });
  std::ranges::sort(rows, {}, &View::key);
  return rows;
}

}  // namespace sakia::impl
