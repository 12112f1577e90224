// A large input file is mapped, so its owner can still write to it. What uses such bytes must check
// afterwards that they have not changed.
#pragma once

#include "buckets/store/object.hpp"
#include "buckets/store/segment.hpp"
#include "core/input_stamp.hpp"

#include <list>
#include <string>
#include <string_view>

namespace sakia::impl {

/// Null unless the bytes lie in a user's file.
inline const Segment* mapped_input_of(const Payload& payload) {
  const Segment* segment = payload.block() ? payload.block()->segment().get() : nullptr;
  return segment != nullptr && segment->stamp ? segment : nullptr;
}

/// Throws `FileChanged` if the bytes lie in a user's file, and that has changed.
inline void check_unchanged(const Payload& payload) {
  if (const Segment* file = mapped_input_of(payload)) file->stamp->check(file->fd());
}

/// Bytes that cannot change: the payload's own, or a copy that it adds to `copies`. Throws `Error`.
inline std::string_view stable_bytes(const Payload& payload, std::list<std::string>& copies) {
  const Segment* file = mapped_input_of(payload);
  if (file == nullptr) return payload.bytes();
  return copies.emplace_back(file->stamp->read(file->fd(), payload.offset(), payload.size()));
}

}  // namespace sakia::impl
