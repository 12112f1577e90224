// What the service's callers give it.
#pragma once

#include "actors/apps/error_watch.hpp"
#include "actors/node.hpp"
#include "buckets/journal/request_records.hpp"
#include "core/limits.hpp"
#include "core/route_map.hpp"

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

class SecretKey;
struct ServedVersion;

struct ServiceOptions {
  NodeOptions node;  ///< The service sets `recorder`, `secrets`, `on_span` and `on_start`.
  std::uint32_t shards = 1;
  std::uint64_t follow_rate = 0;  ///< In a cluster, for its `TrafficMeter`.
  Duration short_call{};          ///< In a cluster, for each app's `CallLengths`.
  std::vector<std::filesystem::path> plugins;
  /// How long ended requests, their results and their idempotency keys are kept.
  Duration retention = std::chrono::hours{24};
  Duration default_timeout = std::chrono::hours{1};
  Duration drain_time = std::chrono::seconds{30};
  std::uint64_t app_requests = 100'000;  ///< Active in one app.
  /// A call is refused while the inputs of the app's other active requests take this much.
  std::uint64_t app_input_bytes = limits::gib;
  bool has_cluster_time = false;  ///< `node.clock` is known to be its cluster's.
  /// Of each app's late objects that outlast the retention.
  std::uint64_t late_quota = limits::gib;
  std::shared_ptr<const SecretKey> secret_key;  ///< Without one, no secret can be set or read.
  /// In a cluster: stores an encrypted secret for all nodes, or erases it. It blocks.
  std::function<void(const std::string& id, const std::optional<std::string>& sealed)> write_secret;
};

/// In a cluster: where a call may be sent once its body has been read, and has shown its group.
enum class Detour : std::uint8_t { nowhere, to_home, anywhere };

/// A call or a put, without its objects.
struct CallOptions {
  [[nodiscard]] bool is_durable() const { return is_async || !idempotency_key.empty(); }

  std::string entry;                  ///< Empty: the app's.
  std::optional<std::string> bucket;  ///< Makes it a put, which is always async.
  bool is_async = false;
  std::string idempotency_key;  ///< Empty for none.
  Params params;
  std::optional<Duration> timeout;
  Duration delay{};                        ///< Of a put.
  std::shared_ptr<ServedVersion> version;  ///< A `RouteBinding`'s. Null: any that takes traffic.
  Repeats repeats = Repeats::freely;
  /// A later step of an edge request. A drain or a hand-over lets it in, and waits for it.
  bool is_later_step = false;
  FailureAttribution attribution{};
  Detour detour = Detour::to_home;
};

/// The version of an app that answers a request at the edge.
struct RouteBinding {
  /// Keeps the version loaded. It must go before the service does.
  std::shared_ptr<ServedVersion> version;
  std::shared_ptr<const RouteMap> routes;
  std::shared_ptr<const void> place;  ///< Among the `OpenEdgeRequests`.
  bool is_watched = false;            ///< A rise in its errors would roll it back.

  /// The edge request calls no more functions.
  void let_go() {
    version.reset();
    place.reset();
  }
};

/// How an edge request to a watched version is compared with the version before.
struct RolloutCheck {
  FailureAttribution attribution;  ///< Of the route's function.
  // The rest is set if that is `replayable`.
  std::weak_ptr<ServedVersion> old_version;
  std::shared_ptr<const RouteMap::Route> old_route;
};

struct RequestFilter {
  std::optional<std::string> app;
  std::optional<RequestState> state;
  std::size_t limit = 50;  ///< From 1 to 1,000.
  std::string before;      ///< Empty, or a page's `next`.
};

}  // namespace sakia::impl
