#pragma once

#include "buckets/store/mapping.hpp"
#include "core/fd.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Where a function fills its smaller buffers, which are copied into the store when they are sent.
/// It holds nothing but the attempts' open buffers, and cannot be written past its used
/// part. Forked children share it, so they can fill a buffer too.
class StagingArea {
 public:
  /// Names one buffer's room.
  using Slot = std::uint32_t;

  static constexpr std::uint64_t largest_buffer = std::uint64_t{512} << 10;

  /// `folder` is as for a `Scratch`.
  explicit StagingArea(const std::string& folder) : folder_{folder} {}

  /// Gives none if it is full. `size` is at most `largest_buffer`. Throws `Error`.
  std::optional<Slot> take(std::uint64_t size);
  void give_back(Slot slot);
  /// Takes all slots back.
  void clear() {
    if (used_ > 0) reset();
  }
  /// Between attempts: gives memory back to the system.
  void trim();

  [[nodiscard]] char* data(Slot slot) const {
    return mapping_->data() + (slot >> order_bits << least_order);
  }
  /// At its most, since the last `clear`.
  [[nodiscard]] std::uint64_t used() const { return used_; }
  [[nodiscard]] bool is_in_use() const { return taken_ > 0; }

 private:
  // A slot has 2^order bytes. Its name is its offset, in units of the smallest, and then its order.
  static constexpr unsigned least_order = 7;
  static constexpr unsigned order_bits = 5;

  static unsigned order_of(Slot slot) { return slot % (1U << order_bits); }
  void grow();
  void reset();
  void shrink_to(std::uint64_t size);

  const std::string& folder_;
  Fd memory_;
  std::optional<Mapping> mapping_;  ///< From the first `take`.
  std::uint64_t used_ = 0;
  std::uint64_t writable_ = 0;
  std::size_t taken_ = 0;
  std::array<std::vector<Slot>, 1U << order_bits> free_;  ///< By order.
  std::uint32_t freed_orders_ = 0;  ///< A bit for each list that may have slots.
};

}  // namespace sakia::impl
