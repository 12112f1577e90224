#pragma once

#include <sakia/time.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace sakia::impl {

/// A node's place in its cluster's tree. docs/collections.md explains each part.
struct TreePosition {
  std::string parent;                    ///< Empty for a root.
  std::optional<std::uint64_t> storage;  ///< For collections. None: no limit.
  double speed = 1;
  // Of the link to its parent.
  Duration latency{};                     ///< One way.
  std::uint64_t bandwidth = 125'000'000;  ///< Bytes a second.

  friend bool operator==(const TreePosition&, const TreePosition&) = default;
};

/// As etcd and the API have it.
std::string to_json_text(const TreePosition& position);

}  // namespace sakia::impl
