#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace sakia::impl {

struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + size; }
};

/// Hands out ranges of `[0, size)`. It takes the smallest gap that fits, which reuses touched
/// pages before fresh ones, and keeps its records outside the ranges.
class ExtentAllocator {
 public:
  explicit ExtentAllocator(std::uint64_t size);

  /// The offset of `size` free bytes, if they exist in one piece.
  std::optional<std::uint64_t> allocate(std::uint64_t size);
  /// The same, but only if a gap starts at `offset`.
  std::optional<std::uint64_t> allocate_at(std::uint64_t offset, std::uint64_t size);

  /// Takes back any part of what it handed out. Returns the gap that now holds it.
  Extent release(Extent extent);

  /// Sizes by offset.
  [[nodiscard]] const std::map<std::uint64_t, std::uint64_t>& gaps() const { return by_offset_; }

 private:
  void add(Extent gap);
  void remove(Extent gap);

  std::map<std::uint64_t, std::uint64_t> by_offset_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> by_size_;
};

}  // namespace sakia::impl
