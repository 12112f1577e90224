#pragma once

#include "core/limits.hpp"

namespace sakia::impl {

struct HttpLimits {
  /// A body or a response that moves less than this within `client_timeout` is too slow.
  static constexpr std::uint64_t least_progress = limits::kib;
  /// Of one request, between the servers of a group.
  static constexpr std::uint32_t most_moves = 8;

  std::uint64_t body_size = 4 * limits::gib;
  std::uint64_t header_size = 64 * limits::kib;  ///< Of all of a request's fields.
  std::uint64_t target_size = 64 * limits::kib;  ///< Of its path and query.
  std::uint64_t connections = 10'000;
  Duration client_timeout = std::chrono::seconds{30};  ///< Also for a whole head.
  Duration idle_timeout = std::chrono::seconds{75};    ///< Between requests.
};

}  // namespace sakia::impl
