#include "executor/buffers.hpp"

#include "core/limits.hpp"
#include "executor/poison.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

namespace sakia::impl {
namespace {

constexpr std::size_t most_chosen_windows = 4096;
constexpr std::uint64_t least_own_slab = 16 * limits::kib;

}  // namespace

wire::Granted Buffers::ask_for(wire::LeaseRequest wanted, Scratch& inbox) {
  node_.tell(wire::Record::lease, [&](std::string& out) { wire::put(out, wanted); });
  return node_.await_answer(inbox).value().get<wire::Granted>();
}

void Buffers::prepare_slab(std::uint64_t size, Scratch& inbox) {
  if (slab_.lease == 0 && shared_.slab) {
    has_executors_slab_ = true;
    slab_ = *std::exchange(shared_.slab, std::nullopt);
    slab_use_ = {slab_.extent.offset};
  }
  if (size <= slab_.extent.size) return;
  own_slab_size_ = std::min(std::max({least_own_slab, 2 * own_slab_size_, size}), slab_size_);
  replace_slab(ask_for({size, has_executors_slab_ ? slab_size_ : own_slab_size_}, inbox));
}

std::uint32_t Buffers::reserve(std::uint64_t size, Scratch& inbox) {
  const bool has_own_lease = size > slab_size_ / 2;
  wire::Granted own;
  wire::Granted& source = has_own_lease ? own : slab_;
  if (has_own_lease)
    own = ask_for({size}, inbox);
  else
    prepare_slab(size, inbox);
  const Extent extent{source.extent.offset, round_up(size, block_alignment)};
  entries_.push_back(
      {&segments_.find(source.segment, inbox), extent, source.lease, has_own_lease, extent.offset});
  source.extent = {extent.end(), source.extent.size - extent.size};
  if (!has_own_lease) ++slab_use_.buffers;
  return static_cast<std::uint32_t>(entries_.size() - 1);
}

std::uint32_t Buffers::create(std::uint64_t size, Scratch& inbox) {
  // A copy is cheaper than a window only while the staged bytes stay in the processor's cache. Each
  // window takes two of the process's mappings.
  const bool suits_window = size >= 32 * limits::kib && shared_.staging.used() > limits::mib &&
                            entries_.size() < most_chosen_windows;
  const bool is_staged = size <= StagingArea::largest_buffer && !suits_window;
  const auto slot = is_staged ? shared_.staging.take(size) : std::nullopt;
  if (!slot) return create_with_window(size, inbox);
  const std::uint32_t index = reserve(size, inbox);
  entries_[index].slot = slot;
  return index;
}

std::uint32_t Buffers::create_with_window(std::uint64_t size, Scratch& inbox) {
  // A page on either side, and up to one more to reach a page's start. No store has half of 2^64.
  const bool is_absurd = size > std::numeric_limits<std::uint64_t>::max() / 2;
  const std::uint64_t padded = is_absurd ? size : round_up(size, page_size) + 3 * page_size;
  const std::uint32_t index = reserve(padded, inbox);
  Entry& buffer = entries_[index];
  const std::uint64_t start = round_up(buffer.extent.offset, page_size) + page_size;
  buffer.extent = {start, buffer.extent.end() - start};
  buffer.window_size = round_up(size, page_size);
  buffer.segment->read_only.protect(start, buffer.window_size, Mapping::Access::write);
  poison(buffer.in_store() - page_size, page_size);
  poison(buffer.in_store() + size, buffer.window_size - size + page_size);
  return index;
}

std::uint32_t Buffers::copy(std::string_view bytes, Scratch& inbox) {
  const std::uint32_t index = reserve(bytes.size(), inbox);
  fill(entries_[index], bytes);
  return index;
}

void Buffers::fill(const Entry& buffer, std::string_view bytes) {
  constexpr std::size_t worth_a_call = 16 << 10;
  const Mapping& mapping = *buffer.segment->writable;
  if (bytes.size() >= worth_a_call && buffer.segment->kind == SegmentKind::memory) {
    // One call costs less than a fault on each page. In shared memory they are writable too.
    const std::uint64_t lead = buffer.extent.offset % page_size;
    ::madvise(mapping.data() + buffer.extent.offset - lead, lead + bytes.size(),
              MADV_POPULATE_READ);
  }
  std::memcpy(mapping.data() + buffer.extent.offset, bytes.data(), bytes.size());
}

void Buffers::close(Entry& buffer) {
  if (buffer.slot) shared_.staging.give_back(*std::exchange(buffer.slot, std::nullopt));
  if (buffer.window_size == 0) return;
  const std::uint64_t size = std::exchange(buffer.window_size, 0);
  buffer.segment->read_only.protect(buffer.extent.offset, size, Mapping::Access::read);
  unpoison(buffer.in_store() - page_size, page_size);
  unpoison(buffer.in_store() + size - page_size, 2 * page_size);
}

std::optional<std::uint32_t> Buffers::create_cell(std::uint64_t size) {
  const auto slot = shared_.staging.take(size);
  if (!slot) return std::nullopt;
  cells_.push_back(slot);
  return static_cast<std::uint32_t>(cells_.size() - 1);
}

void Buffers::discard_cell(std::uint32_t index) {
  if (index >= cells_.size() || !cells_[index]) return;
  shared_.staging.give_back(*std::exchange(cells_[index], std::nullopt));
  while (!cells_.empty() && !cells_.back()) cells_.pop_back();
}

bool Buffers::share_open() {
  bool shares = !cells_.empty();
  for (Entry& buffer : entries_) {
    if (buffer.window_size > 0) buffer.is_shared = true;
    shares |= buffer.window_size > 0 || buffer.slot.has_value();
  }
  has_shared_ |= shares;
  return shares;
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

char* Buffers::data(std::uint32_t index) const {
  const Entry& buffer = entries_[index];
  return buffer.slot ? shared_.staging.data(*buffer.slot) : buffer.in_store();
}

bool Buffers::can_send(std::uint32_t index) {
  return find_open(index) != nullptr && !(entries_[index].is_shared && are_shared());
}

void Buffers::send(std::uint32_t index, std::uint64_t size) {
  Entry& buffer = entries_[index];
  if (buffer.slot) fill(buffer, {data(index), size});
  close(buffer);
  if (buffer.has_own_lease && buffer.segment->kind == SegmentKind::spill) {
    buffer.segment->read_only.forget(buffer.extent.offset, buffer.extent.size);
    buffer.segment->writable->forget(buffer.extent.offset, buffer.extent.size);
  }
  shrink(buffer, round_up(size, block_alignment));
  buffer.state = Entry::State::sent;
}

void Buffers::discard(std::uint32_t index) {
  if (!can_send(index)) return;  // While a child can write to it, nobody else may get its room.
  Entry& buffer = entries_[index];
  close(buffer);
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
    release({buffer.lease, size == 0 ? buffer.reserved_from : buffer.extent.offset + size});
  } else if (buffer.lease == slab_.lease && buffer.extent.end() == slab_.extent.offset) {
    slab_.extent = {slab_.extent.offset - spare, slab_.extent.size + spare};
  } else if (size == 0) {
    return;  // It may yet come to border on the slab's rest.
  }
  buffer.extent.size = size;
}

void Buffers::finish(wire::Ending& ending, Scratch* commit) {
  if (!stays_writable_) {
    for (Entry& buffer : entries_) close(buffer);
    while (!cells_.empty()) discard_cell(static_cast<std::uint32_t>(cells_.size() - 1));
    if (!shared_.staging.is_in_use()) shared_.staging.clear();
  }
  if (commit != nullptr) {
    for (const Entry& buffer : entries_) {
      // The node frees what is not listed at once, and a child or a view may still write to it.
      const bool is_listed =
          buffer.state == Entry::State::sent ||
          (buffer.state == Entry::State::open && (buffer.is_shared || stays_writable_));
      const std::uint64_t size = is_listed ? buffer.extent.size : 0;
      wire::put(*commit, wire::BufferEntry{buffer.extent.offset, size, buffer.lease});
    }
    ending.buffer_count = static_cast<std::uint32_t>(entries_.size());
  }
  if (std::exchange(has_executors_slab_, false) && !stays_writable_) {
    ending.kept_lease = slab_.lease;
    ending.kept_from = slab_.extent.offset;
    shared_.slab = slab_;
  }
  slab_ = {};
  own_slab_size_ = 0;
  has_shared_ = false;
  old_slabs_.clear();
  entries_.clear();
}

}  // namespace sakia::impl
