#include "executor/buffers.hpp"

namespace sakia::impl {

std::uint32_t Buffers::create(std::uint64_t size, Scratch& inbox) {
  const bool has_own_lease = size > slab_size_ / 2;
  wire::Granted own;
  wire::Granted& source = has_own_lease ? own : slab_;
  if (size > source.extent.size) {
    node_.tell(wire::Record::lease, [&](std::string& out) { wire::put(out, size); });
    const auto granted = node_.await_answer(inbox).value().get<wire::Granted>();
    if (has_own_lease)
      own = granted;
    else
      replace_slab(granted);
  }
  const Extent extent{source.extent.offset, round_up(size, block_alignment)};
  entries_.push_back({&segments_.find(source.segment, inbox), extent, source.lease, has_own_lease});
  source.extent = {extent.end(), source.extent.size - extent.size};
  if (!has_own_lease) ++slab_use_.buffers;
  return static_cast<std::uint32_t>(entries_.size() - 1);
}

void Buffers::replace_slab(const wire::Granted& slab) {
  if (slab_.lease != 0) {
    old_slabs_[slab_.lease] = slab_use_;
    release_if_unused(slab_.lease);
  }
  slab_ = slab;
  slab_use_ = {slab.extent.offset};
}

void Buffers::release_if_unused(wire::LeaseId old_slab) {
  const SlabUse use = old_slabs_.at(old_slab);
  if (use.buffers > 0) return;
  old_slabs_.erase(old_slab);
  release({old_slab, use.from});
}

void Buffers::release(wire::Release release) {
  node_.tell(wire::Record::release, [&](std::string& out) { wire::put(out, release); });
}

const Buffers::Entry* Buffers::find_open(std::uint32_t index) const {
  if (index >= entries_.size() || entries_[index].state != Entry::State::open) return nullptr;
  return &entries_[index];
}

void Buffers::send(std::uint32_t index, std::uint64_t size) {
  Entry& buffer = entries_[index];
  if (buffer.has_own_lease && buffer.segment->kind == SegmentKind::spill) {
    buffer.segment->writable->forget(buffer.extent.offset, buffer.extent.size);
  }
  shrink(buffer, round_up(size, block_alignment));
  buffer.state = Entry::State::sent;
}

void Buffers::discard(std::uint32_t index) {
  Entry& buffer = entries_[index];
  shrink(buffer, 0);
  buffer.state = Entry::State::discarded;
  if (buffer.lease == slab_.lease) {
    --slab_use_.buffers;
  } else if (!buffer.has_own_lease) {
    --old_slabs_.at(buffer.lease).buffers;
    release_if_unused(buffer.lease);
  }
  while (!entries_.empty() && entries_.back().state == Entry::State::discarded) {
    shrink(entries_.back(), 0);
    entries_.pop_back();
  }
}

void Buffers::shrink(Entry& buffer, std::uint64_t size) {
  const std::uint64_t spare = buffer.extent.size - size;
  if (spare == 0) return;
  if (buffer.has_own_lease) {
    release({buffer.lease, buffer.extent.offset + size});
  } else if (buffer.lease == slab_.lease && buffer.extent.end() == slab_.extent.offset) {
    slab_.extent = {slab_.extent.offset - spare, slab_.extent.size + spare};
  } else if (size == 0) {
    return;  // It may yet come to border on the slab's rest.
  }
  buffer.extent.size = size;
}

void Buffers::finish(wire::Ending& ending, Scratch* commit) {
  if (commit != nullptr) {
    for (const Entry& buffer : entries_) {
      const std::uint64_t size = buffer.state == Entry::State::sent ? buffer.extent.size : 0;
      wire::put(*commit, wire::BufferEntry{buffer.extent.offset, size, buffer.lease});
    }
    ending.buffer_count = static_cast<std::uint32_t>(entries_.size());
  }
  ending.kept_lease = slab_.lease;
  ending.kept_from = slab_.extent.offset;
  slab_use_ = {ending.kept_from};
  old_slabs_.clear();
  entries_.clear();
}

}  // namespace sakia::impl
