#pragma once

#include "executor/node_link.hpp"
#include "executor/segment_cache.hpp"
#include "executor/wire.hpp"

#include <cstdint>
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
  /// Frees what lies past the first `size` bytes, where that is possible.
  void shrink(Entry& buffer, std::uint64_t size);

  NodeLink& node_;
  SegmentCache& segments_;
  std::uint64_t slab_size_;
  wire::Granted slab_;  ///< What is left of it.
  std::vector<Entry> entries_;
};

}  // namespace sakia::impl
