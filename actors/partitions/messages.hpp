// What passes between an app's home and its followers. The home begins each exchange.
#pragma once

#include "actors/apps/options.hpp"
#include "actors/apps/served_app.hpp"
#include "actors/partitions/slot_messages.hpp"
#include "actors/requests/event_log.hpp"

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// A version that the first shard has loaded, for another of the same node to join.
struct OfferedVersion {
  StoredVersion stored;
  AppHandle handle;
  std::string service;
  std::shared_ptr<const RouteMap> routes;
};

/// What the home wants of a follower besides its figures.
struct FollowerQuestion {
  bool wants_activity = false;
  std::optional<RequestFilter> list{};  ///< For its requests that the store lacks.
  std::vector<RequestId> releases{};    ///< The home retries them, so the follower forgets them.
  bool releases_all = false;            ///< The same for all that the home could have retried.
  /// Only for shards: it is about to get the traffic, and should have an executor by then.
  std::optional<OfferedVersion> warm{};
  Duration patience = Duration::max();  ///< For an answer from another node.
};

/// How the app stands. Each replaces the one before.
struct FollowerTerms {
  StoredApp record;
  std::uint64_t revision = 0;  ///< It rises with each change of roles or controls.
  bool is_deleted = false;
  bool is_closed = false;  ///< For a shard: its node no longer serves `storage`. The rest is empty.
  bool takes_calls = false;  ///< Otherwise the follower only finishes the requests that it has.
  RouteClaims claims{};
  /// Those that have a role, and whose requests are independent.
  std::vector<OfferedVersion> versions{};
  std::vector<VersionPtr> loaded{};  ///< By a follower on another node, for itself.
  AppCommons commons{};
  std::shared_ptr<const AppStorage> storage{};  ///< The first shard's.
  Duration end{};                               ///< By `uptime`, if the home is another node.
  AdmittedLoad elsewhere{};                     ///< On all nodes but the follower's.
  FollowerQuestion question{};
  std::shared_ptr<const SlotTerms> slots{};  ///< Null for an app with no `groups`.
};

struct FollowerReport {
  bool is_missing = false;  ///< Its node has not answered, so the rest is empty.
  AdmittedLoad admitted{};  ///< On its node, if that is another.
  /// Of each version that it has loaded. The home keeps those.
  std::map<std::uint64_t, std::uint64_t> active_requests;
  Metrics::App figures;                           ///< What is new since its last report.
  EndTallies ends;                                ///< The same, for the watch on a rollout.
  std::map<std::uint64_t, AppActivity> activity;  ///< By version.
  std::vector<RequestHead> listed;
  std::map<RequestId, EventLog> events;  ///< Of the requests that a shard has released.
  SlotReport slots{};
  bool uses_previous = false;  ///< A shard has a request or an admitted call of that version.
  Time oldest_call = never;    ///< From a shard of a cluster's node; as in `LiveRequestTable`.
};

/// The home's way to a follower.
class FollowerLink {
 public:
  /// Terms arrive in order. `done` is called on the home's loop, in the same order, once the
  /// follower lets in no call under former terms.
  virtual void exchange(FollowerTerms terms, std::function<void(FollowerReport)> done) = 0;
  /// Set for another node, whose report may be missing or never come. From that value of `uptime`
  /// on, it lets in no call under former terms all the same.
  [[nodiscard]] virtual std::optional<Duration> terms_end() const { return std::nullopt; }

 protected:
  ~FollowerLink() = default;
};

}  // namespace sakia::impl
