#include "buckets/store/object.hpp"

#include "buckets/store/segment.hpp"
#include "core/file.hpp"
#include "core/input_stamp.hpp"
#include "core/limits.hpp"

namespace sakia::impl {

std::string_view Payload::bytes() const {
  if (!block_) return own_;
  return {block_->segment()->mapping().data() + offset_, size_};
}

Locator Payload::locator() const { return {block_->segment()->id(), offset_, size_}; }

void Payload::write_to(int fd) const {
  constexpr std::uint64_t step = 8 * limits::mib;
  const std::string_view all = bytes();
  for (std::uint64_t done = 0; done < all.size(); done += step) {
    const std::string_view part = all.substr(done, step);
    if (const Segment* file = block_ ? block_->segment().get() : nullptr;
        file != nullptr && file->stamp) {
      write_all(fd, file->stamp->read(file->fd(), offset_ + done, part.size()), "the result");
      continue;
    }
    write_all(fd, part, "the result");
    if (block_ && block_->segment()->kind() != SegmentKind::memory) {
      block_->segment()->mapping().forget(offset_ + done, part.size());
    }
  }
}

StoredObject::StoredObject(ObjectRef ref, Payload payload, std::shared_ptr<ObjectCensus> census)
    : ref_{std::move(ref)}, payload_{std::move(payload)}, census_{std::move(census)} {
  ref_.size = payload_.size();
  if (!census_) return;
  census_->objects.fetch_add(1, std::memory_order_relaxed);
  census_->metadata_bytes.fetch_add(footprint(), std::memory_order_relaxed);
}

StoredObject::~StoredObject() {
  if (!census_) return;
  census_->objects.fetch_sub(1, std::memory_order_relaxed);
  census_->metadata_bytes.fetch_sub(footprint(), std::memory_order_relaxed);
}

std::uint64_t StoredObject::footprint() const {
  // Twice, for the entries that triggers and queues keep on it.
  return 2 * (sizeof(StoredObject) + ref_.key.size() + ref_.group.size()) +
         (payload_.block() ? 0 : payload_.size());
}

}  // namespace sakia::impl
