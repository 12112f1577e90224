#include "executor/staging_area.hpp"

#include "core/limits.hpp"
#include "executor/poison.hpp"
#include "executor/scratch.hpp"

#include <bit>

namespace sakia::impl {
namespace {

constexpr std::uint64_t staging_step = 256 * limits::kib;  ///< Whole pages, of any size in use.
/// Until the executor is idle, since fresh pages are slow.
constexpr std::uint64_t staging_kept = 64 * limits::mib;
/// After each buffer, so that a sanitizer sees the first byte outside.
constexpr std::uint64_t staging_margin = 64;

}  // namespace

std::optional<StagingArea::Slot> StagingArea::take(std::uint64_t size) {
  const unsigned order = std::max<unsigned>(std::bit_width(size + staging_margin - 1), least_order);
  Slot slot = 0;
  if (std::vector<Slot>& free = free_[order]; !free.empty()) {
    slot = free.back();
    free.pop_back();
  } else {
    const std::uint64_t offset = std::max<std::uint64_t>(used_, 1U << least_order);
    if (offset + (1U << order) > limits::record_size - staging_step) return std::nullopt;
    slot = static_cast<Slot>(offset >> least_order << order_bits | order);
    used_ = offset + (1U << order);
    if (used_ > writable_) grow();
  }
  ++taken_;
  unpoison(data(slot), size);
  return slot;
}

void StagingArea::grow() {
  if (!mapping_) {
    memory_ = make_scratch_file(folder_);
    mapping_.emplace(memory_.get(), limits::record_size, Mapping::Access::write);
    mapping_->set_inherited(0, limits::record_size, true);
    mapping_->protect(0, limits::record_size, Mapping::Access::read);
  }
  const std::uint64_t end = round_up(used_, staging_step);
  mapping_->protect(writable_, end - writable_, Mapping::Access::write);
  poison(mapping_->data() + writable_, end - writable_);
  writable_ = end;
}

void StagingArea::give_back(Slot slot) {
  poison(data(slot), std::size_t{1} << order_of(slot));
  free_[order_of(slot)].push_back(slot);
  freed_orders_ |= 1U << order_of(slot);
  --taken_;
}

void StagingArea::reset() {
  if (taken_ > 0) poison(mapping_->data(), std::min(used_, writable_));
  for (; freed_orders_ != 0; freed_orders_ &= freed_orders_ - 1) {
    free_[std::countr_zero(freed_orders_)].clear();
  }
  used_ = taken_ = 0;
  shrink_to(staging_kept);
}

void StagingArea::trim() { shrink_to(staging_step); }

void StagingArea::shrink_to(std::uint64_t size) {
  if (writable_ <= size) return;
  mapping_->protect(size, writable_ - size, Mapping::Access::read);
  punch_hole(memory_.get(), size, writable_ - size);
  writable_ = size;
}

}  // namespace sakia::impl
