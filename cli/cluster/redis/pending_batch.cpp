#include "cli/cluster/redis/pending_batch.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace sakia::impl::redis {

void PendingBatch::add_page(std::string_view page) {
  while (!page.empty()) {
    const char kind = take_bytes(page, 1).front();
    const std::uint64_t table = take_number(page, 1);
    if (table >= table_count) throw Damaged{};
    Changes& changes = changes_.at(table);
    std::string first{take_text(page)};
    std::string second{take_text(page)};
    if (kind == 'p') {
      changes.values.insert_or_assign(std::move(first), std::move(second));
    } else if (kind == 'e') {
      changes.values.insert_or_assign(std::move(first), std::nullopt);
    } else if (kind == 'r') {
      changes.erase_range(std::move(first), std::move(second));
    } else {
      throw Damaged{};
    }
  }
}

bool PendingBatch::hides(Table table, std::string_view key) const {
  const Changes& changes = changes_of(table);
  if (changes.values.contains(key)) return true;
  const auto after = changes.erased_ranges.upper_bound(key);
  return after != changes.erased_ranges.begin() && key < std::prev(after)->second;
}

void PendingBatch::Changes::erase_range(std::string from, std::string before) {
  if (from >= before) return;
  values.erase(values.lower_bound(from), values.lower_bound(before));
  auto other = erased_ranges.upper_bound(from);
  if (other != erased_ranges.begin() && std::prev(other)->second >= from) --other;
  while (other != erased_ranges.end() && other->first <= before) {
    from = std::min(from, other->first);
    before = std::max(before, other->second);
    other = erased_ranges.erase(other);
  }
  erased_ranges.emplace(std::move(from), std::move(before));
}

}  // namespace sakia::impl::redis
