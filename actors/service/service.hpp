// All of a server but its protocol.
#pragma once

#include "actors/apps/options.hpp"
#include "actors/apps/records.hpp"
#include "actors/apps/refusal.hpp"
#include "actors/apps/rollout.hpp"
#include "actors/apps/secret_table.hpp"
#include "actors/node.hpp"
#include "actors/requests/admitted_input.hpp"
#include "buckets/collections/stored_rows.hpp"

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

struct RowSnapshot;
class CodeCache;
class ChildHost;
class EventLog;
class LocalChildHost;
class Strand;
class TermsCarrier;
class TrafficMeter;
class OwnedApp;
class Ownership;
struct ShardParts;

/// The front of a server's apps and requests. It forwards each call to the part whose job that is.
/// All those parts live on the node's loop, with no lock. So call it on that thread, except where a
/// call says otherwise; no call there blocks.
///
/// A server has one for each shard. The first owns the others, and is every app's home. Those take
/// only the calls that `takes_calls` and `holds` allow.
class Service {
 public:
  /// Locks the data folder, loads its apps and resumes their requests. Takes SAKIA_TOKEN out of the
  /// environment, so read that first. Throws `Error` if another server has the folder or it cannot
  /// be used, and `UsageError` for wrong options.
  ///
  /// With a `cluster`, which must outlive it, it has only the apps that an `OwnedApp` gives it.
  explicit Service(ServiceOptions options, Ownership* cluster = nullptr);
  /// For the first, which makes the others.
  explicit Service(ShardParts& parts);
  /// Not on the loop. Stores what is pending, refuses who still waits, and stops the node. Durable
  /// requests go on at the next start.
  ~Service();
  /// Not on the loop. Refuses new work from now on. Blocks until no request would be lost by
  /// stopping and nothing runs or is queued, or until that value of `uptime`, which it logs.
  void drain_until(Duration deadline);

  // Any thread may call these.

  [[nodiscard]] Node& node();
  [[nodiscard]] Strand& strand();
  /// Only in a cluster.
  [[nodiscard]] CodeCache& code();
  /// Absolute.
  [[nodiscard]] const std::filesystem::path& data_folder() const;
  [[nodiscard]] std::size_t shard_count() const;
  [[nodiscard]] std::size_t shard_index() const;
  /// Only on the first.
  [[nodiscard]] Service& shard(std::size_t index);

  // Which shard answers.

  /// Whether this one does, for a new call of that app. Otherwise the first does.
  [[nodiscard]] bool takes_calls(std::string_view app) const;
  /// Whether any would.
  [[nodiscard]] bool is_spread(std::string_view app);
  /// Whether a put into that bucket goes straight to a cross-request trigger. The first takes all
  /// those, so that they arrive in their order.
  [[nodiscard]] bool keeps_puts(std::string_view app, std::string_view bucket) const;
  /// The one to ask first about a request. Unless that `holds` it, the first shard answers.
  [[nodiscard]] std::size_t shard_of(RequestId id) const;
  /// Also a node that follows the request's app has only some, and leaves the rest to the home.
  [[nodiscard]] bool holds(RequestId id) const;
  /// A request's events outlast its place in memory.
  [[nodiscard]] bool holds_events(RequestId id) const;
  /// Only the first starts a request again, so another holds only those that it would refuse.
  [[nodiscard]] bool holds_for_retry(RequestId id) const;

  // The server as a whole.

  /// Calls `done` once `status`, `metrics` and `apps` count all that other shards have answered.
  void refresh(std::function<void()> done);
  /// Empty if it is ready, or else why not: it is stopping, cannot write, or has not joined.
  [[nodiscard]] std::string unhealthy_reason() const;
  [[nodiscard]] ServerStatus status() const;
  [[nodiscard]] Metrics metrics() const;
  /// How far the system clock is ahead of the server's. Add it to the times that users are shown.
  [[nodiscard]] Duration clock_lag() const;

  // In a cluster.

  /// Null if the app's calls simply go to its coordinator.
  [[nodiscard]] std::shared_ptr<const RoutingTable> routing_table(std::string_view app) const;
  /// Only the first shard gives one. This says whether that would.
  [[nodiscard]] bool has_routing_table(std::string_view app) const;
  /// Whether an edge request that it serves for another coordinator may yet call a function.
  [[nodiscard]] bool has_foreign_edge_requests() const;
  /// Runs the children of other nodes' requests.
  [[nodiscard]] LocalChildHost& child_host();
  /// How its own requests reach the apps of other nodes. Set it to null before that goes.
  void reach_children_with(ChildHost* remote);
  /// The same for the followers of its apps.
  void reach_followers_with(TermsCarrier* carrier);
  /// As `TermsReceiver::on_terms`.
  void take_terms(std::string_view terms, Reply<std::string> reply);
  /// Whether it takes new calls of an app whose home is another node.
  [[nodiscard]] bool follows(std::string_view app) const;
  /// Of the apps that it could follow.
  [[nodiscard]] TrafficMeter& traffic();
  /// It must not outlive the service.
  [[nodiscard]] std::unique_ptr<OwnedApp> new_owned_app();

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

  // Secrets. An app need not be deployed to have some.

  /// These two answer once this node starts no more attempts with the former value.
  void set_secret(SecretName secret, std::string value, Reply<Done> reply);
  void delete_secret(SecretName secret, Reply<Done> reply);
  /// Of that app, or of all.
  [[nodiscard]] std::vector<SecretName> secrets(const std::optional<std::string>& app) const;
  /// Null if it has none.
  [[nodiscard]] const SecretKey* secret_key() const;
  /// In a cluster, from any thread: takes all that is stored now.
  void see_secrets(const SealedSecrets& stored);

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
  /// durable, which may be cancelled if its caller goes away. If its group keeps it from starting
  /// here at once, `on_running` gets that ID later.
  std::optional<RequestId> call(AdmittedInput call, Reply<RequestResult> reply,
                                std::function<void(RequestId)> on_running = {});
  /// Cancels a request that `on_running` has named, on whichever shard it runs.
  void abandon(RequestId id);

  /// For objects to an external bucket of a running request.
  void admit_put(RequestId id, std::string_view bucket, std::string idempotency_key,
                 std::optional<std::uint64_t> size, Reply<AdmittedInput> reply);
  /// Answers once they are stored.
  void put(AdmittedInput put, Reply<Done> reply);

  void list(RequestFilter filter, Reply<RequestPage> reply);
  /// These two answer when the request has ended, or else after `wait`, which may be zero.
  void describe(RequestId id, Duration wait, Reply<RequestDetails> reply);
  void result(RequestId id, Duration wait, Reply<RequestResult> reply);
  /// What the request has published, and will. Read it on the loop.
  void follow(RequestId id, Reply<std::shared_ptr<EventLog>> reply);
  /// Answers once it has ended and that is stored. One that had ended stays as it is.
  void cancel(RequestId id, Reply<RequestSummary> reply);
  /// Answers once that is stored.
  void retry(RequestId id, std::optional<Duration> timeout, Reply<Done> reply);

 private:
  struct Shards;
  std::unique_ptr<Shards> shards_;  ///< Null but in the first.
  ShardParts* parts_ = nullptr;
};

}  // namespace sakia::impl
