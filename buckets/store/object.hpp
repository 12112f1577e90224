// Objects as the node holds them. They are immutable and shared, and the last owner frees them.
#pragma once

#include <sakia/trigger.hpp>
#include "buckets/store/object_census.hpp"
#include "core/ids.hpp"

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace sakia::impl {

class Block;

/// Payloads up to this size travel in place of their locator, which is cheaper than leasing.
inline constexpr std::uint64_t inline_size = 256;

/// Where bytes are, in terms that hold in every process.
struct Locator {
  SegmentId segment{};
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// An object's bytes: part of a block of the store, or a few bytes of its own.
class Payload {
 public:
  Payload() = default;
  explicit Payload(std::string_view few_bytes) : own_{few_bytes} {}
  /// `offset` counts from the start of the block's segment.
  Payload(std::shared_ptr<const Block> block, std::uint64_t offset, std::uint64_t size)
      : block_{std::move(block)}, offset_{offset}, size_{size} {}

  [[nodiscard]] std::uint64_t size() const { return block_ ? size_ : own_.size(); }
  [[nodiscard]] std::string_view bytes() const;

  /// Null if the bytes are its own.
  [[nodiscard]] const std::shared_ptr<const Block>& block() const { return block_; }
  /// Only with a block.
  [[nodiscard]] Locator locator() const;
  [[nodiscard]] std::uint64_t offset() const { return offset_; }

  /// Writes the bytes to `fd`, without keeping those that live on disk in memory. Throws `Error`.
  void write_to(int fd) const;

 private:
  std::shared_ptr<const Block> block_;
  std::uint64_t offset_ = 0;
  std::uint64_t size_ = 0;
  std::string own_;
};

class StoredObject {
 public:
  /// Sets `ref.size`. A null `census` leaves it uncounted.
  StoredObject(ObjectRef ref, Payload payload, std::shared_ptr<ObjectCensus> census);
  StoredObject(const StoredObject&) = delete;
  StoredObject& operator=(const StoredObject&) = delete;
  ~StoredObject();

  [[nodiscard]] const ObjectRef& ref() const { return ref_; }
  [[nodiscard]] const Payload& payload() const { return payload_; }

  /// Called once, as its commit takes effect and before it is shared.
  void assign(ObjectId id) { ref_.id = id; }

 private:
  [[nodiscard]] std::uint64_t footprint() const;

  ObjectRef ref_;
  Payload payload_;
  std::shared_ptr<ObjectCensus> census_;
};

using ObjectPtr = std::shared_ptr<const StoredObject>;

}  // namespace sakia::impl
