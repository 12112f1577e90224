#include "buckets/store/extent_allocator.hpp"

namespace sakia::impl {

ExtentAllocator::ExtentAllocator(std::uint64_t size) { add({0, size}); }

std::optional<std::uint64_t> ExtentAllocator::allocate(std::uint64_t size) {
  const auto best = by_size_.lower_bound({size, 0});
  if (best == by_size_.end()) return std::nullopt;
  const Extent gap{best->second, best->first};
  remove(gap);
  add({gap.offset + size, gap.size - size});
  return gap.offset;
}

std::optional<std::uint64_t> ExtentAllocator::allocate_at(std::uint64_t offset,
                                                          std::uint64_t size) {
  const auto found = by_offset_.find(offset);
  if (found == by_offset_.end() || found->second < size) return std::nullopt;
  const Extent gap{offset, found->second};
  remove(gap);
  add({offset + size, gap.size - size});
  return offset;
}

Extent ExtentAllocator::release(Extent extent) {
  if (const auto next = by_offset_.find(extent.end()); next != by_offset_.end()) {
    extent.size += next->second;
    remove({next->first, next->second});
  }
  if (const auto next = by_offset_.lower_bound(extent.offset); next != by_offset_.begin()) {
    const Extent previous{std::prev(next)->first, std::prev(next)->second};
    if (previous.end() == extent.offset) {
      extent = {previous.offset, previous.size + extent.size};
      remove(previous);
    }
  }
  add(extent);
  return extent;
}

void ExtentAllocator::add(Extent gap) {
  if (gap.size == 0) return;
  by_offset_.emplace(gap.offset, gap.size);
  by_size_.emplace(gap.size, gap.offset);
}

void ExtentAllocator::remove(Extent gap) {
  by_offset_.erase(gap.offset);
  by_size_.erase({gap.size, gap.offset});
}

}  // namespace sakia::impl
