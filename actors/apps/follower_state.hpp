#pragma once

#include "actors/apps/records.hpp"
#include "core/route_claims.hpp"

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace sakia::impl {

/// Requests whose ends say the same about a rollout.
struct EndKind {
  std::uint64_t version = 0;
  std::string entry;
  bool is_telling = true;  ///< Its failure may count against its version.

  friend auto operator<=>(const EndKind&, const EndKind&) = default;
};

using EndTallies = std::map<EndKind, RequestCounts>;

/// What a shard keeps of an app whose home is another.
struct FollowerState {
  std::function<void()> on_news;
  bool has_news = false;  ///< The home has been told, and has not fetched it yet.
  // These two are from the home's last terms.
  std::uint64_t revision = 0;
  RouteClaims claims{};
  EndTallies ends{};  ///< Since its last report.
};

}  // namespace sakia::impl
