#pragma once

#include "buckets/store/object.hpp"

#include <cstdint>
#include <span>

namespace sakia::impl {

/// About the memory that an object takes while it waits.
inline std::uint64_t backlog_size(const StoredObject& object) {
  constexpr std::uint64_t overhead = 512;
  return overhead + object.ref().size + object.ref().key.size() + object.ref().group.size();
}

/// The same for a firing with those inputs.
inline std::uint64_t backlog_size(std::span<const ObjectPtr> inputs) {
  std::uint64_t size = 8192;
  for (const ObjectPtr& input : inputs) size += backlog_size(*input);
  return size;
}

}  // namespace sakia::impl
