#pragma once

#include "core/limits.hpp"
#include "core/route_pattern.hpp"
#include "net/ip_address.hpp"

#include <filesystem>
#include <optional>
#include <vector>

namespace sakia::impl {

/// See docs/edge.md.
struct EdgeSettings {
  std::uint64_t body_size = 32 * limits::mib;  ///< That a function gets.
  /// Of a route's function, and of an origin's silence.
  Duration timeout = std::chrono::seconds{30};
  std::uint32_t app_connections = 2000;
  /// The origins that the operator has named. Only these may have addresses that are not public.
  std::vector<OriginUrl> allowed_origins;
  bool allows_public_origins = true;  ///< Beside those.
  /// Peers whose word on who the visitor is counts.
  std::vector<IpRange> trusted_proxies;
  /// Whether apps that have no network can still change files of the machine.
  bool apps_may_write_files = true;
  std::optional<std::filesystem::path> origin_authority;  ///< None: the system's CAs.
};

}  // namespace sakia::impl
