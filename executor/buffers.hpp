#pragma once

#include "executor/node_link.hpp"
#include "executor/segment_cache.hpp"
#include "executor/wire.hpp"

#include <cstdint>
#include <map>
#include <vector>

namespace sakia::impl {

/// The buffers of the running attempt. Small ones are cut from a slab that the executor keeps
/// between attempts, so they cost no question to the node; a large one has a lease of its own.
class Buffers {
 public:
  struct Entry {
    const SegmentCache::Entry* segment;
    Extent extent;
    wire::LeaseId lease;
    bool has_own_lease;
    enum class State { open, sent, discarded } state = State::open;

    [[nodiscard]] char* data() const { return segment->writable->data() + extent.offset; }
  };

  Buffers(NodeLink& node, SegmentCache& segments, std::uint64_t slab_size)
      : node_{node}, segments_{segments}, slab_size_{slab_size} {}

  /// Returns its index. `inbox` takes the node's answers. Throws `Error` if the store is full.
  std::uint32_t create(std::uint64_t size, Scratch& inbox);
  /// Null unless there is such a buffer, and it is neither sent nor discarded.
  [[nodiscard]] const Entry* find_open(std::uint32_t index) const;
  /// The first `size` bytes of an open buffer become part of the commit.
  void send(std::uint32_t index, std::uint64_t size);
  void discard(std::uint32_t index);

  /// Ends the attempt's buffers. Those that were sent are listed in `commit`, unless that is null.
  void finish(wire::Ending& ending, Scratch* commit);

 private:
  /// The running attempt's part of a slab.
  struct SlabUse {
    std::uint64_t from = 0;
    std::size_t buffers = 0;  ///< Open or sent.
  };

  void replace_slab(const wire::Granted& slab);
  /// Hands back a slab that has been replaced, once it holds no buffer.
  void release_if_unused(wire::LeaseId old_slab);
  void release(wire::Release release);
  /// Frees what lies past the first `size` bytes, where that is possible.
  void shrink(Entry& buffer, std::uint64_t size);

  NodeLink& node_;
  SegmentCache& segments_;
  std::uint64_t slab_size_;
  wire::Granted slab_;  ///< What is left of it.
  SlabUse slab_use_;
  std::map<wire::LeaseId, SlabUse> old_slabs_;
  std::vector<Entry> entries_;
};

}  // namespace sakia::impl
