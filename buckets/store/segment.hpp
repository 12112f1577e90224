// The life of the store's bytes: free in a segment, leased to one writer, then an immutable block.
#pragma once

#include "buckets/store/extent_allocator.hpp"
#include "buckets/store/mapping.hpp"
#include "core/fd.hpp"
#include "core/ids.hpp"

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

namespace sakia::impl {

class InputStamp;

/// Leases and blocks start and end on multiples of this.
inline constexpr std::uint64_t block_alignment = 64;

enum class SegmentKind : std::uint32_t {
  memory,       ///< Shared memory.
  spill,        ///< A sparse file with no name, for what memory has no room for.
  input,        ///< A user's file, as one block.
  collections,  ///< Shared memory that only the node writes.
};

inline bool is_on_disk(SegmentKind kind) {
  return kind == SegmentKind::spill || kind == SegmentKind::input;
}

/// The bytes that a node's segments of one kind may hold together. Thread-safe.
struct Quota {
  explicit Quota(std::uint64_t limit) : limit{limit} {}

  const std::uint64_t limit;
  std::atomic<std::uint64_t> taken{0};      ///< By leases and blocks.
  std::atomic<std::uint64_t> in_blocks{0};  ///< By blocks alone.
};

struct AppQuota;

/// A file that executors map, and the records of its free space. Thread-safe.
class Segment {
 public:
  /// What it holds counts for `app` too, if there is one. That limits it in place of `quota`,
  /// except for collections, whose writers check it.
  Segment(SegmentKind kind, Fd file, std::uint64_t size, std::shared_ptr<Quota> quota,
          std::shared_ptr<const AppQuota> app = nullptr);

  /// Never 0, and never used twice in a process.
  [[nodiscard]] SegmentId id() const { return id_; }
  [[nodiscard]] SegmentKind kind() const { return kind_; }
  [[nodiscard]] int fd() const { return file_.get(); }
  [[nodiscard]] const Mapping& mapping() const { return mapping_; }
  [[nodiscard]] Quota& quota() const { return *quota_; }

  /// The offset of `size` bytes, or none if they pass the quota or no gap is that large. On disk
  /// they are reserved, so that writing them cannot fail; throws `Error` if the disk refuses.
  /// With `at`, they must start there.
  std::optional<std::uint64_t> allocate(std::uint64_t size, std::optional<std::uint64_t> at = {});
  void release(Extent extent);

  /// Gives free memory back to the system. Until then it is kept, since fresh pages are slow.
  void trim();

  /// Only a user's file has one. It is set before the segment is shared.
  std::shared_ptr<const InputStamp> stamp;

 private:
  void give_back(std::uint64_t size);

  const SegmentId id_;
  const SegmentKind kind_;
  const Fd file_;
  const Mapping mapping_;
  const std::shared_ptr<Quota> quota_;
  const std::shared_ptr<const AppQuota> app_;
  std::mutex mutex_;
  ExtentAllocator allocator_;
};

/// Owns committed bytes.
class Block {
 public:
  /// `extent` is allocated in `segment`.
  Block(std::shared_ptr<Segment> segment, Extent extent);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  /// Its bytes are on another node, and it has no segment. Only an engine, a scheduler and the
  /// relay meet such a block.
  [[nodiscard]] bool is_remote() const { return !segment_; }
  [[nodiscard]] const std::shared_ptr<Segment>& segment() const { return segment_; }
  [[nodiscard]] Extent extent() const { return extent_; }

 protected:
  explicit Block(Extent remote) : extent_{remote} {}

 private:
  std::shared_ptr<Segment> segment_;
  Extent extent_;
};

/// Owns bytes that are being written. Keep it until the writer has handed them back or is gone.
class Lease {
 public:
  /// `extent` is allocated in `segment`.
  Lease(std::shared_ptr<Segment> segment, Extent extent)
      : segment_{std::move(segment)}, extent_{extent} {}
  Lease(Lease&& other) noexcept
      : segment_{std::move(other.segment_)}, extent_{std::exchange(other.extent_, {})} {}
  Lease& operator=(Lease&& other) noexcept {
    std::swap(segment_, other.segment_);
    std::swap(extent_, other.extent_);
    return *this;
  }
  ~Lease();

  [[nodiscard]] const std::shared_ptr<Segment>& segment() const { return segment_; }
  /// What is left of it.
  [[nodiscard]] Extent extent() const { return extent_; }
  [[nodiscard]] char* data() const { return segment_->mapping().data() + extent_.offset; }

  /// Makes it at least `size` bytes long, if those after it are free. Throws as `allocate` does.
  bool grow_to(std::uint64_t size);

  /// Whether `part` starts on a block's border and lies within what is left. The calls below
  /// need that of their arguments.
  [[nodiscard]] bool covers(Extent part) const;

  /// Makes a block of `part`, frees what is before it and keeps what is after.
  std::shared_ptr<const Block> commit(Extent part);
  void release_before(std::uint64_t offset);
  void release_from(std::uint64_t offset);

 private:
  std::shared_ptr<Segment> segment_;
  Extent extent_;
};

}  // namespace sakia::impl
