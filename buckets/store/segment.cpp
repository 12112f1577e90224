#include "buckets/store/segment.hpp"

#include "buckets/store/app_quota.hpp"
#include "core/limits.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>

namespace sakia::impl {
namespace {

SegmentId next_segment_id() {
  static std::atomic<std::uint32_t> last{0};
  return SegmentId{++last};
}

}  // namespace

Segment::Segment(SegmentKind kind, Fd file, std::uint64_t size, std::shared_ptr<Quota> quota,
                 std::shared_ptr<const AppQuota> app)
    : id_{next_segment_id()},
      kind_{kind},
      file_{std::move(file)},
      mapping_{file_.get(), size,
               kind == SegmentKind::input ? Mapping::Access::read : Mapping::Access::write},
      quota_{std::move(quota)},
      app_{std::move(app)},
      allocator_{size} {}

std::optional<std::uint64_t> Segment::allocate(std::uint64_t size,
                                               std::optional<std::uint64_t> at) {
  const bool is_shared_out = app_ && kind_ != SegmentKind::collections;
  std::uint64_t taken = quota_->taken.load();
  do {
    if (is_shared_out ? !app_->fits(size, taken) : size > quota_->limit - taken)
      return std::nullopt;
  } while (!quota_->taken.compare_exchange_weak(taken, taken + size));
  if (app_) app_->taken() += size;

  std::unique_lock lock{mutex_};
  const auto offset = at ? allocator_.allocate_at(*at, size) : allocator_.allocate(size);
  lock.unlock();
  if (!offset) {
    give_back(size);
  } else if (kind_ == SegmentKind::spill) {
    if (::fallocate(fd(), 0, static_cast<off_t>(*offset), static_cast<off_t>(size)) != 0) {
      const int cause = errno;
      release({*offset, size});
      errno = cause;
      throw_errno("the disk refused");
    }
  }
  return offset;
}

void Segment::give_back(std::uint64_t size) {
  if (app_) app_->taken() -= size;
  quota_->taken -= size;
}

void Segment::release(Extent extent) {
  if (extent.size == 0) return;
  const std::lock_guard lock{mutex_};
  const Extent gap = allocator_.release(extent);
  give_back(extent.size);
  if (kind_ != SegmentKind::spill) return;
  // A hole costs the file system about the same at any size, so the disk gets back whole stretches,
  // each when its last extent goes.
  const std::uint64_t stretch =
      std::clamp(mapping_.size() / 1024 / page_size * page_size, page_size, 16 * limits::mib);
  const std::uint64_t begin =
      std::max(round_up(gap.offset, stretch), extent.offset / stretch * stretch);
  const std::uint64_t end =
      std::min(gap.end() / stretch * stretch, round_up(extent.end(), stretch));
  if (begin < end) punch_hole(fd(), begin, end - begin);
}

void Segment::trim() {
  const std::lock_guard lock{mutex_};
  for (const auto& [offset, size] : allocator_.gaps()) punch_hole(fd(), offset, size);
}

Block::Block(std::shared_ptr<Segment> segment, Extent extent)
    : segment_{std::move(segment)}, extent_{extent} {
  segment_->quota().in_blocks += extent_.size;
}

Block::~Block() {
  if (is_remote()) return;
  segment_->quota().in_blocks -= extent_.size;
  segment_->release(extent_);
}

Lease::~Lease() {
  if (segment_) segment_->release(extent_);
}

bool Lease::grow_to(std::uint64_t size) {
  if (size <= extent_.size) return true;
  if (size > segment_->quota().limit) return false;
  const std::uint64_t more = round_up(size, block_alignment) - extent_.size;
  if (!segment_->allocate(more, extent_.end())) return false;
  extent_.size += more;
  return true;
}

bool Lease::covers(Extent part) const {
  return part.offset % block_alignment == 0 && part.offset >= extent_.offset &&
         part.offset <= extent_.end() && part.size <= extent_.end() - part.offset;
}

std::shared_ptr<const Block> Lease::commit(Extent part) {
  release_before(part.offset);
  part.size = round_up(part.size, block_alignment);
  auto block = std::make_shared<const Block>(segment_, part);
  extent_ = {part.end(), extent_.size - part.size};
  return block;
}

void Lease::release_before(std::uint64_t offset) {
  segment_->release({extent_.offset, offset - extent_.offset});
  extent_ = {offset, extent_.end() - offset};
}

void Lease::release_from(std::uint64_t offset) {
  segment_->release({offset, extent_.end() - offset});
  extent_.size = offset - extent_.offset;
}

}  // namespace sakia::impl
