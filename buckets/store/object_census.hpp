#pragma once

#include <atomic>
#include <cstdint>

namespace sakia::impl {

/// Counts a node's live objects.
struct ObjectCensus {
  std::atomic<std::uint64_t> objects{0};
  std::atomic<std::uint64_t> metadata_bytes{0};  ///< Of the node's own memory.
};

}  // namespace sakia::impl
