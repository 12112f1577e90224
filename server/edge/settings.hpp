#pragma once

#include "core/limits.hpp"

#include <filesystem>
#include <optional>
#include <set>
#include <string>

namespace sakia::impl {

/// See docs/edge.md.
struct EdgeSettings {
  std::uint64_t body_size = 32 * limits::mib;  ///< That a function gets.
  /// Of a route's function, and of an origin's silence.
  Duration timeout = std::chrono::seconds{30};
  std::uint32_t app_connections = 2000;
  /// The origins that apps may name, as `OriginUrl::server` gives them. None: any.
  std::optional<std::set<std::string>> origins;
  std::optional<std::filesystem::path> origin_authority;  ///< None: the system's CAs.
};

}  // namespace sakia::impl
