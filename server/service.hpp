// All of a server but its protocol.
#pragma once

#include "actors/node.hpp"
#include "buckets/collections/stored_rows.hpp"
#include "core/limits.hpp"
#include "core/route_map.hpp"
#include "server/answer.hpp"
#include "server/error_watch.hpp"
#include "server/intake.hpp"
#include "server/records.hpp"

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

struct Books;
struct RowSnapshot;
struct ServedVersion;
class CodeCache;
class Ownership;

struct ServiceOptions {
  NodeOptions node;  ///< The service sets `recorder` and `on_span`.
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
};

/// A call or a put, without its objects.
struct CallOptions {
  std::string entry;                  ///< Empty: the app's.
  std::optional<std::string> bucket;  ///< Makes it a put, which is always async.
  bool is_async = false;
  std::string idempotency_key;  ///< Empty for none.
  Params params;
  std::optional<Duration> timeout;
  Duration delay{};                        ///< Of a put.
  std::shared_ptr<ServedVersion> version;  ///< A `RouteBinding`'s. Null: any that takes traffic.
  Repeats repeats = Repeats::freely;
  bool is_later_step =
      false;  ///< A later step of an edge request, which a drain or a hand-over waits for.
  FailureAttribution attribution{};
};

/// The version of an app that answers a request at the edge.
struct RouteBinding {
  /// Keeps it loaded. It must go before the service does.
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

/// How a new version takes traffic.
struct RolloutOptions {
  std::uint32_t percent = 100;  ///< Of new requests. With less than all, it is the candidate.
  /// For how long after it has all of them a rise in errors rolls it back. Zero: never.
  std::optional<Duration> watch;
};

struct RequestFilter {
  std::optional<std::string> app;
  std::optional<RequestState> state;
  std::size_t limit = 50;  ///< From 1 to 1,000.
  std::string before;      ///< Empty, or a page's `next`.
};

/// Thread-safe. But for the constructor, the destructor and `drain_until`, no call blocks or
/// throws, so the node's own thread may make them.
class Service {
 public:
  /// Locks the data folder, loads its apps and resumes their requests. Takes SAKIA_TOKEN out of the
  /// environment, so read that first. Throws `Error` if another server has the folder or it cannot
  /// be used, and `UsageError` for wrong options.
  ///
  /// With a `cluster`, which must outlive it, it has only the apps that a `OwnedApp` gives it.
  explicit Service(ServiceOptions options, Ownership* cluster = nullptr);
  /// Stores what is pending, refuses who still waits, and stops the node. Durable requests go on at
  /// the next start.
  ~Service();

  [[nodiscard]] Node& node();
  /// Only in a cluster.
  [[nodiscard]] CodeCache& code();
  /// As is this. Null if the app's calls simply go to its coordinator.
  [[nodiscard]] std::shared_ptr<const RoutingTable> routing_table(std::string_view app) const;
  /// Absolute.
  [[nodiscard]] const std::filesystem::path& data_folder() const;

  /// Empty if it is ready, or else why not: it is stopping, cannot write, or has not joined.
  [[nodiscard]] std::string unhealthy_reason() const;
  [[nodiscard]] ServerStatus status() const;
  [[nodiscard]] Metrics metrics() const;
  /// Refuses new work from now on. Blocks until no request would be lost by stopping and nothing
  /// runs or is queued, or until that value of `uptime`, which it logs.
  void drain_until(Duration deadline);
  /// Whether an edge request that it serves for another coordinator may yet call a function.
  [[nodiscard]] bool has_foreign_edge_requests() const;

  // Apps.

  /// Its objects are the app's files, keyed by path.
  [[nodiscard]] Answer<AdmittedInput> admit_upload(std::string_view app);
  /// Answers once the version takes traffic.
  void deploy(AdmittedInput upload, RolloutOptions options, Reply<AppSummary> reply);
  void promote(std::string_view name, RolloutOptions options, Reply<AppSummary> reply);
  void roll_back(std::string_view name, Reply<AppSummary> reply);
  [[nodiscard]] std::vector<AppSummary> apps() const;
  void describe_app(std::string_view name, Reply<AppDetails> reply);
  void pause_app(std::string_view name, bool is_paused, Reply<AppSummary> reply);
  void delete_app(std::string_view name, Reply<Done> reply);
  void pause_trigger(std::string_view name, std::string_view trigger_name, bool is_paused,
                     Reply<TriggerSummary> reply);
  void delete_trigger(std::string_view name, std::string_view trigger, Reply<Done> reply);
  /// Answers once the app has no request left and its open batches and windows have fired. Without
  /// a timeout, it has `default_timeout`.
  void drain_app(std::string_view name, std::optional<Duration> timeout, Reply<Done> reply);

  // Collections. Rows are read as they are stored, and travel as JSON Lines.

  void list_rows(std::string_view app, std::string_view collection, RowQuery query,
                 Reply<std::string> reply);
  void get_value(std::string_view app, std::string_view collection, std::string key,
                 Reply<std::string> reply);
  /// All the rows under `prefix`, as they are stored at one moment.
  void export_rows(std::string_view app, std::string_view collection, std::string prefix,
                   Reply<std::shared_ptr<RowSnapshot>> reply);
  /// Its one object is the lines.
  [[nodiscard]] Answer<AdmittedInput> admit_import(std::string_view app,
                                                   std::string_view collection);
  /// Writes all of them or none, and answers once they are stored.
  void import_rows(std::string_view collection, AdmittedInput lines, Reply<Done> reply);

  // Requests.

  /// The app that claims that request at the edge, among those that are loaded here.
  [[nodiscard]] std::optional<std::string> app_at(const std::string& host, std::string_view method,
                                                  const PathSegments& path) const;
  [[nodiscard]] Answer<RouteBinding> binding(std::string_view name);
  /// For a binding that `is_watched`. During a trial, it may change that to the version before.
  [[nodiscard]] RolloutCheck check_rollout(RouteBinding& binding, const std::string& host,
                                           std::string_view method, const PathSegments& path,
                                           bool apps_may_write_files);
  /// Call it before the body is read. `size` is the body's, if that is known.
  [[nodiscard]] Answer<AdmittedInput> admit(std::string_view name, CallOptions options,
                                            std::optional<std::uint64_t> size);
  /// Starts what `admit` let in. A synchronous call is answered at its end. An async one is
  /// answered once it is stored, with its ID alone. Returns the ID of a request that is not
  /// durable, which may be cancelled if its caller goes away.
  std::optional<RequestId> call(AdmittedInput call, Reply<RequestResult> reply);

  /// For objects to an external bucket of a running request.
  void admit_put(RequestId id, std::string_view bucket, std::string idempotency_key,
                 std::optional<std::uint64_t> size, Reply<AdmittedInput> reply);
  /// Answers once they are stored.
  void put(AdmittedInput put, Reply<Done> reply);

  void list(RequestFilter filter, Reply<RequestPage> reply);
  /// These two answer when the request has ended, or else after `wait`, which may be zero.
  void describe(RequestId id, Duration wait, Reply<RequestDetails> reply);
  void result(RequestId id, Duration wait, Reply<RequestResult> reply);
  /// Answers once it has ended and that is stored. One that had ended stays as it is.
  void cancel(RequestId id, Reply<RequestSummary> reply);
  /// Answers once that is stored.
  void retry(RequestId id, std::optional<Duration> timeout, Reply<Done> reply);

 private:
  friend class OwnedApp;

  std::unique_ptr<Books> books_;
};

}  // namespace sakia::impl
