#include "buckets/collections/table.hpp"

#include "buckets/collections/table_node.hpp"
#include "core/limits.hpp"

#include <algorithm>

namespace sakia::impl {

RowTable::Cursor::Cursor(const RowTable& table) {
  if (table.root_) ahead_.push_back(table.root_);
}

std::vector<Row> RowTable::Cursor::take(std::size_t size) {
  std::vector<Row> rows;
  for (std::size_t taken = 0; taken < size && !ahead_.empty();) {
    const auto node = std::move(ahead_.back());
    ahead_.pop_back();
    if (node->branch) {
      ahead_.insert(ahead_.end(), node->branch->children.rbegin(), node->branch->children.rend());
      continue;
    }
    rows.push_back(
        {node->key,
         node->is_erased() ? nullptr : std::make_shared<const std::string>(node->value()),
         node->summary.newest, node->summary.first_expiry});
    taken += sizeof(Row) + rows.back().size();
  }
  return rows;
}

layout::Ref RowTable::root() const { return root_ ? root_->ref() : 0; }

RowTable::Summary RowTable::summary() const { return root_ ? root_->summary : Summary{}; }

RowTable::Summary RowTable::summary(const KeyRange& range) const {
  struct Part {
    const Node* node;
    std::string_view from;  ///< These two are empty where all the node's keys are within them.
    std::string_view to;
  };
  Summary sum;
  if (!root_) return sum;
  for (std::vector<Part> ahead{{root_.get(), range.from, range.to}}; !ahead.empty();) {
    const auto [node, from, to] = ahead.back();
    ahead.pop_back();
    if (!node->branch || (from.empty() && to.empty())) {
      if (node->branch || range.contains(node->key)) sum.add(node->summary);
      continue;
    }
    const std::vector<NodePtr>& children = node->branch->children;
    const std::size_t first = node->child_for(from);
    const std::size_t last = to.empty() ? children.size() - 1 : node->child_for(to);
    for (std::size_t child = first; child <= last; ++child) {
      ahead.push_back({children[child].get(), child == first ? from : "", child == last ? to : ""});
    }
  }
  return sum;
}

const RowTable::Node* RowTable::leaf_of(std::string_view key) const {
  const Node* node = root_.get();
  while (node != nullptr && node->branch) node = node->branch->children[node->child_for(key)].get();
  return node != nullptr && node->key == key ? node : nullptr;
}

Stamp RowTable::stamp_of(std::string_view key) const {
  const Node* leaf = leaf_of(key);
  return leaf == nullptr ? Stamp{} : leaf->summary.newest;
}

Time RowTable::expiry_of(std::string_view key) const {
  const Node* leaf = leaf_of(key);
  return leaf == nullptr ? never : leaf->summary.first_expiry;
}

std::optional<std::string_view> RowTable::find(std::string_view key) const {
  const Node* leaf = leaf_of(key);
  if (leaf == nullptr || leaf->is_erased()) return std::nullopt;
  return leaf->value();
}

bool RowTable::agrees_with(const ReadWriteSet& found) const {
  const auto has_row = [this](const auto& read) { return stamp_of(read.key) == read.stamp; };
  const auto has_rows = [this](const ReadWriteSet::Scan& scan) {
    const Summary own = summary(scan.range);
    return own.count == scan.count && own.newest == scan.newest;
  };
  return std::ranges::all_of(found.reads, has_row) && std::ranges::all_of(found.scans, has_rows);
}

bool RowTable::is_news(const Row& row) const {
  const Node* leaf = leaf_of(row.key);
  return leaf == nullptr ? row.stamp != Stamp{}
                         : Row::Order{leaf->summary.newest, leaf->is_erased()} < row.order();
}

void RowTable::set(const Row& row) {
  Node::place(*arena_, root_, row.key, Node::make_leaf(*arena_, row));
  newest_ = std::max(newest_, row.stamp);
}

void RowTable::apply(const Row& row) {
  if (row.value) return set(row);
  if (leaf_of(row.key) != nullptr) Node::place(*arena_, root_, row.key, nullptr);
}

void RowTable::merge(const Row& row) {
  if (is_news(row)) set(row);
}

void RowTable::purge() {
  for (const Row& row : erased()) apply(row);
}

template <class Enter, class Visit>
void RowTable::walk(std::string_view from, Enter enter, Visit visit) const {
  if (!root_) return;
  for (std::vector<const Node*> ahead{root_.get()}; !ahead.empty();) {
    const Node& node = *ahead.back();
    ahead.pop_back();
    if (!enter(node.summary)) continue;
    if (!node.branch) {
      if (node.key.compare(from) >= 0 && !visit(node)) return;
      continue;
    }
    const std::vector<NodePtr>& children = node.branch->children;
    const std::size_t first = node.child_for(from);
    for (std::size_t end = children.size(); end > first; --end)
      ahead.push_back(children[end - 1].get());
  }
}

std::vector<Row> RowTable::erased() const {
  std::vector<Row> rows;
  const auto enter = [](const Summary& /*any*/) { return true; };
  walk({}, enter, [&](const Node& leaf) {
    if (leaf.is_erased()) rows.push_back({leaf.key, nullptr, leaf.summary.newest});
    return true;
  });
  return rows;
}

std::vector<Row> RowTable::expired(Time now, std::size_t most) const {
  std::vector<Row> rows;
  const auto enter = [&](const Summary& below) { return below.first_expiry <= now; };
  walk({}, enter, [&](const Node& leaf) {
    if (rows.size() < most) rows.push_back({leaf.key, nullptr, leaf.summary.newest});
    return rows.size() < most;
  });
  return rows;
}

std::vector<RowTable::View> RowTable::sorted(std::string_view prefix, Time now) const {
  std::vector<View> rows;
  const auto enter = [&](const Summary& below) { return below.last_expiry > now; };
  walk(prefix, enter, [&](const Node& leaf) {
    if (!leaf.key.starts_with(prefix)) return false;
    rows.push_back({leaf.key, leaf.value(), leaf.summary.first_expiry});
    return true;
  });
  return rows;
}

}  // namespace sakia::impl
