// The way into the actors. This header shows no CAF.
#pragma once

#include <sakia/abi.h>
#include <sakia/status.hpp>
#include "actors/app_handle.hpp"
#include "actors/coordinator/calls.hpp"
#include "actors/coordinator/recorder.hpp"
#include "actors/node_options.hpp"
#include "actors/remote/peers.hpp"
#include "buckets/activity.hpp"
#include "buckets/controls.hpp"
#include "buckets/outcome.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/limits.hpp"
#include "core/plan.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

class Loop;

/// One shard of a one-machine runtime, and by itself a whole one. Any thread may call it; calls
/// that block throw on a shard's own thread.
class Node {
 public:
  /// Throws `UsageError` for options out of range.
  explicit Node(NodeOptions options);
  /// A further shard of the same machine, with one thread of its own. Destroy it before `first`.
  /// It takes the executors, store, data folder, clock and sandbox from `first`, and is no part of
  /// a cluster. Throws `UsageError` if `first` has a fake clock, or has had `limits::shards`.
  Node(Node& first, NodeOptions options);
  /// Cancels what still runs, and returns once its processes are gone.
  ~Node();

  /// Loads the app's code and blocks until it has initialised. `on_firing` hears how each request
  /// of a cross-request trigger ended. Throws `UsageError` if code or a function is missing, or an
  /// initialiser fails.
  AppHandle load(std::shared_ptr<const Plan> plan, OutcomeHandler on_firing);

  /// Throws `UsageError` if a sink of the app could not write here. It blocks.
  void check_sinks(const std::shared_ptr<const Plan>& plan) const;

  /// As `load`, for a version that another node of the cluster coordinates.
  AppHandle load_for_peer(std::shared_ptr<const Plan> plan);

  /// Gives this shard its own engine and executors for a version that another has loaded. They
  /// share its zygote, sandbox and store, and its number of executors at work. It does not block,
  /// and the result, which has an ID of its own, is used as that of `load` is. Once the version is
  /// unloaded there, it is here too, and its requests end as cancelled. Throws `UsageError` unless
  /// the app `has_independent_requests`, or `may_span_served_shards`.
  AppHandle join(const AppHandle& loaded, OutcomeHandler on_firing = {});

  /// The one way to start a request. With no `recorder`, it throws `Error` past
  /// `limits::active_requests`. A version of `load_for_peer` takes only requests with a handler
  /// that its `RoutingTable` lets in, and its coordinator does not hear of them.
  void start_request(const AppHandle& app, RequestStart start);

  /// Does nothing if the request has ended.
  void cancel(const AppHandle& app, RequestId request);

  /// Blocks until the app has no request left and its open batches and windows have fired, all
  /// their handlers have returned, and its sinks are written. At `timeout`, what is left ends as
  /// timed out.
  void drain(const AppHandle& app, std::optional<Duration> timeout);

  /// With `fake_time`: waits until no function is queued or running, then moves the clock from
  /// timer to timer, waiting again after each. Returns the new time.
  Time advance(Duration duration);

  /// For a part of the node that is no actor, and has failed: the root then ends the process.
  void fail(const std::string& cause);

  /// Does not block. The first shard counts the work of all, and a further one its own.
  [[nodiscard]] Status status() const;
  /// Absolute.
  [[nodiscard]] const std::filesystem::path& data_folder() const;
  /// The clock of deadlines and spans.
  [[nodiscard]] Time now() const;
  /// The node's thread. What is added to it must be removed before the node is destroyed.
  [[nodiscard]] Loop& loop();

  // The calls below are for a server, but for `install` and `retire`. They do not block, and take
  // effect in the order made. Each handler is called once, on the node's thread or, at the latest,
  // as the node is destroyed. A version that has been unloaded has no requests.

  /// Makes loaded versions of one name take requests. Each cross-request trigger moves, with what
  /// it holds, to the last version that has it, so one may be given again to put it last. `stored`
  /// counts only if the name had no version.
  void install(std::vector<Deployment> versions, Streams stored, std::function<void()> done = {});
  /// Unloads a version once it has no request and its cross-request triggers have fired. It must be
  /// given no more requests. One that was never installed goes at once.
  void retire(const AppHandle& app, std::function<void()> done);
  /// Unloads every version of that name at once. Its requests end as cancelled, and what its
  /// cross-request triggers hold is gone.
  void remove(std::string name, std::function<void()> done);
  /// Gives the versions of that app new processes, if `NodeOptions::secrets` has changed for them.
  /// Call it on the shard that has loaded them; it covers those that have joined.
  void renew_secrets(std::string name, std::function<void()> done);
  void control(const AppHandle& app, Controls controls);
  /// Has so many executors of each kind ready, and at least the app's `warm`. They run nothing.
  /// `done` gets the cause if one does not start, and otherwise nothing.
  void warm(const AppHandle& app, std::size_t executors, std::function<void(std::string)> done);

  void put(const AppHandle& app, Put put, std::function<void(PutResult)> done);
  /// An empty one, for a `Deployment`.
  [[nodiscard]] std::shared_ptr<CollectionCatalog> new_catalog() const;
  /// All that is stored of a collection. None unless the version is installed.
  void snapshot(const AppHandle& app, std::string collection,
                std::function<void(std::optional<RowTable>)> done);
  /// Writes the rows together, as one invocation would.
  void import(const AppHandle& app, CollectionIndex collection, std::vector<Row> rows,
              std::function<void(PutResult)> done);
  /// As `drain`, but it cancels nothing and gives up at `timeout`, with false.
  void flush(const AppHandle& app, Duration timeout, std::function<void(bool)> done);

  /// On a server's first shard: from the `Recorder` of another.
  void feed(std::string name, TriggerFeed feed);

  /// Empty if the request is not running.
  void inspect(const AppHandle& app, RequestId request, std::function<void(RequestActivity)> done);
  void inspect(const AppHandle& app, std::function<void(AppActivity)> done);

  // The calls below need `cluster`.

  /// On the node's thread: `peers` carries its messages from now on, and tells the result what
  /// comes. Call `disconnect` on that thread before `peers` goes, and before the node does.
  PeerListener& connect(Peers& peers);
  /// As if every session had ended. What `peers` still has to answer may be dropped.
  void disconnect();
  /// Has that app's coordinator store a call. `done` gets an error, which is empty if it has.
  void store_call(const AppHandle& app, RemoteAsyncCall call,
                  std::function<void(std::string)> done);
  /// From now on it gets no requests or invocations of other nodes, and sends its own elsewhere.
  void take_no_work();
  /// Does not block.
  [[nodiscard]] ClusterCounts cluster_counts() const;

 private:
  AppHandle load(std::shared_ptr<const Plan> plan, OutcomeHandler on_firing, bool is_for_peer);

  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
