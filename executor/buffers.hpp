#pragma once

#include "executor/buffer_sharers.hpp"
#include "executor/node_link.hpp"
#include "executor/segment_cache.hpp"
#include "executor/setup.hpp"
#include "executor/staging_area.hpp"
#include "executor/wire.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// What the buffers of an executor's attempts have in common.
struct SharedBuffers {
  explicit SharedBuffers(const std::string& scratch_folder) : staging{scratch_folder} {}

  StagingArea staging;
  BufferSharers sharers;
  /// What is left of the slab that the executor keeps. None while an attempt has it.
  std::optional<wire::Granted> slab{std::in_place};
  std::uint32_t generation = 0;  ///< Counts attempts, for their handles.
};

/// The buffers of one attempt. The room for small ones is cut from a slab that the executor keeps
/// between attempts, so they cost no question to the node; a large one has a lease of its own.
/// While another attempt has that slab, this one leases small ones.
///
/// A function that runs off the end of a buffer must not reach another object. So it fills a
/// smaller buffer in the staging area, and a larger one through a window: whole pages of the store,
/// between two that are read-only, which are writable only while the buffer is open.
class Buffers {
 public:
  struct Entry {
    const SegmentCache::Entry* segment;
    Extent extent;
    wire::LeaseId lease;
    bool has_own_lease;
    std::uint64_t reserved_from;  ///< Before `extent`, if it has a window.
    enum class State { open, sent, discarded } state = State::open;
    std::optional<StagingArea::Slot> slot{};
    std::uint64_t window_size = 0;  ///< While it has one.
    bool is_shared = false;         ///< A forked child has its window.

    [[nodiscard]] char* in_store() const { return segment->read_only.data() + extent.offset; }
  };

  Buffers(NodeLink& node, SegmentCache& segments, SharedBuffers& shared, const Setup& setup)
      : node_{node}, segments_{segments}, shared_{shared}, slab_size_{setup.slab_size} {}

  /// Returns its index. `inbox` takes the node's answers. Throws `Error` if the store is full.
  std::uint32_t create(std::uint64_t size, Scratch& inbox);
  /// As `create`, but `data` is read-only: the caller writes through a mapping of its own.
  std::uint32_t reserve(std::uint64_t size, Scratch& inbox);
  /// As `create`, with those bytes in it and no way to write more.
  std::uint32_t copy(std::string_view bytes, Scratch& inbox);

  /// Null unless there is such a buffer, and it is neither sent nor discarded.
  [[nodiscard]] const Entry* find_open(std::uint32_t index) const;
  /// Where the function writes an open buffer.
  [[nodiscard]] char* data(std::uint32_t index) const;
  /// False also if a child process could still change it.
  [[nodiscard]] bool can_send(std::uint32_t index);
  /// The first `size` bytes of such a buffer become part of the commit.
  void send(std::uint32_t index, std::uint64_t size);
  void discard(std::uint32_t index);

  /// A cell is a buffer so small that it never enters the store. Gives its index, or none if the
  /// staging area is full.
  std::optional<std::uint32_t> create_cell(std::uint64_t size);
  [[nodiscard]] char* cell_data(std::uint32_t index) const {
    return shared_.staging.data(*cells_[index]);
  }
  void discard_cell(std::uint32_t index);

  /// Before a fork by any function, whose child gets the open buffers. Returns whether it has any.
  bool share_open();
  /// Whether such a child is still alive.
  [[nodiscard]] bool are_shared() { return has_shared_ && shared_.sharers.any_alive(); }
  /// For an executor that retires: `finish` leaves writable what threads may still write.
  void stay_writable() { stays_writable_ = true; }

  /// Ends the attempt's buffers. Those that were sent are listed in `commit`, unless that is null.
  void finish(wire::Ending& ending, Scratch* commit);

 private:
  /// The attempt's part of a slab.
  struct SlabUse {
    std::uint64_t from = 0;
    std::size_t buffers = 0;  ///< Open or sent.
  };

  wire::Granted ask_for(wire::LeaseRequest wanted, Scratch& inbox);
  /// Makes `slab_` have so much room.
  void prepare_slab(std::uint64_t size, Scratch& inbox);
  std::uint32_t create_with_window(std::uint64_t size, Scratch& inbox);
  static void fill(const Entry& buffer, std::string_view bytes);
  /// Takes a buffer's slot or window from the function.
  void close(Entry& buffer);

  void replace_slab(const wire::Granted& slab);
  /// Hands back a slab that has been replaced, once it holds no buffer.
  void release_if_unused(wire::LeaseId old_slab);
  void release(wire::Release release);
  /// Frees what lies past the first `size` bytes, where that is possible.
  void shrink(Entry& buffer, std::uint64_t size);

  NodeLink& node_;
  SegmentCache& segments_;
  SharedBuffers& shared_;
  std::uint64_t slab_size_;
  wire::Granted slab_;  ///< What is left of it.
  bool has_executors_slab_ = false;
  std::uint64_t own_slab_size_ = 0;  ///< Otherwise: of its last one.
  SlabUse slab_use_;
  std::map<wire::LeaseId, SlabUse> old_slabs_;
  std::vector<Entry> entries_;
  std::vector<std::optional<StagingArea::Slot>> cells_;
  bool has_shared_ = false;
  bool stays_writable_ = false;
};

}  // namespace sakia::impl
