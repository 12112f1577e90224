#pragma once

#include "actors/apps/error_watch.hpp"
#include "actors/apps/records.hpp"
#include "core/route_claims.hpp"

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace sakia::impl {

struct ServedVersion;

/// Requests whose ends say the same about a rollout.
struct EndKind {
  std::uint64_t version = 0;
  std::string entry;
  /// `direct`, `none`, or `suspicion` for those of visitors.
  FailureAttribution::Kind attribution = FailureAttribution::Kind::direct;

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
  EndTallies ends{};        ///< Since its last report.
  bool has_lapsed = false;  ///< Its versions are paused, since its terms have ended.
  bool is_timed = false;    ///< A timer looks at the end of its terms.
  bool owes_holds = false;  ///< Its `TriggerFeeder` is about to send them.
  std::uint64_t news_of_shards = 0;
  std::shared_ptr<ServedVersion> warmed{};  ///< Joined for a deploy, and not installed yet.
};

}  // namespace sakia::impl
