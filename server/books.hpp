// What the service knows. Its calls are spread over files by subject, and all work on this.
#pragma once

#include "buckets/store/store.hpp"
#include "core/crash_log.hpp"
#include "core/fd.hpp"
#include "core/route_map.hpp"
#include "server/app_storage.hpp"
#include "server/code_cache.hpp"
#include "server/open_edge_requests.hpp"
#include "server/ownership.hpp"
#include "server/permit.hpp"
#include "server/service.hpp"
#include "server/tracker.hpp"
#include "server/workers.hpp"
#include "triggers/registry.hpp"

#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <unordered_map>

namespace sakia::impl {

struct ServedApp;

/// A loaded version. Only its counts and `tallies` change once it is in the books.
struct ServedVersion {
  StoredVersion stored;
  AppHandle handle;
  std::shared_ptr<ServedApp> app;
  std::vector<Metrics::Function*> functions;  ///< By the plan's; they lie in `app`.
  bool has_side_effects = false;
  std::uint64_t active_requests = 0;
  std::uint64_t waiting_objects = 0;      ///< In front of its cross-request triggers.
  std::vector<ObjectPtr> unstored_files;  ///< In a cluster, until its app's record names it.
  std::string service;                    ///< Its ID.
  std::shared_ptr<const RouteMap> routes;
  Tallies tallies;
  /// Set for a call of an app that another node coordinates. It is then in no books, and has only
  /// `handle` and `routes` besides.
  std::shared_ptr<LocalEndpoint> endpoint{};
};

using VersionPtr = std::shared_ptr<ServedVersion>;

/// A request that runs, or has ended lately.
struct LiveRequest {
  /// Gets null if the wait is over first.
  using Wake = std::function<void(const RequestResult* end)>;
  struct Waiter {
    Wake wake;
    std::optional<Workers::JobId> timer;
  };

  [[nodiscard]] bool is_running() const { return head.summary.state == RequestState::running; }

  RequestHead head;
  Params params;
  Timeline timeline;
  bool is_of_route = false;      ///< Its inputs are a visitor's, so it is never stored.
  std::shared_ptr<Blobs> blobs;  ///< Null until a record of it is written.

  // While it runs.
  VersionPtr version;
  Permit share;
  FailureAttribution attribution;
  Reply<RequestResult> caller;  ///< Of one that is not durable.
  std::map<std::uint64_t, Waiter> waiters;
  /// As `PutDigests`. Those that it has taken stay after its end, unless it is stored.
  std::map<std::string, std::string> puts;
  std::size_t place = 0;                   ///< In `ServedApp::non_durable`.
  bool is_ending = false;                  ///< Its end is being stored.
  std::vector<LateAttempt> late_attempts;  ///< Since then.

  // Afterwards.
  bool is_stored = false;
  std::optional<std::vector<ObjectPtr>> result;  ///< A copy, if it is small.
  std::uint64_t footprint = 0;
};

using LivePtr = std::shared_ptr<LiveRequest>;

/// A keyed call that waits to hear which request its key has.
struct KeyedCaller {
  std::string digest;
  Duration delay{};
  bool is_async = false;
  Reply<RequestResult> reply;
};

/// An older version that cannot be loaded. It stays in its app's record while it has work.
struct UnloadedVersion {
  StoredVersion stored;
  std::string error;
  std::uint64_t requests = 0;
  bool may_hold_objects = false;  ///< A cross-request trigger that no loaded version has does.
};

struct ServedApp : std::enable_shared_from_this<ServedApp> {
  ServedApp(AppStoragePtr its_storage, StoredApp record);

  [[nodiscard]] const std::string& name() const { return slot->name; }
  [[nodiscard]] AppSummary summary() const;
  /// Of the event-time triggers that its versions have.
  [[nodiscard]] std::vector<Watermark> live_watermarks() const;
  /// Lets go of its versions.
  void end_roles();

  const AppStoragePtr storage;
  const std::shared_ptr<AppSlot> slot;
  const std::shared_ptr<AdmissionCounter> admitted = std::make_shared<AdmissionCounter>();
  const std::shared_ptr<AdmissionCounter> puts =
      std::make_shared<AdmissionCounter>();  ///< That wait for the node.
  const std::shared_ptr<OpenEdgeRequests> edge_requests = std::make_shared<OpenEdgeRequests>();

  // Changing these takes `Books::admin_mutex` too, so either lets one read them.
  StoredApp stored;
  std::vector<VersionPtr> versions;  ///< Oldest first.
  /// Null if it could not be loaded. The version retires when the last copy of this pointer goes.
  VersionPtr current;
  /// These may be null, and hold their versions as `current` does.
  VersionPtr candidate;  ///< It takes a share of the traffic.
  VersionPtr previous;   ///< It takes none, and stays loaded for a rollback.
  std::string error;
  std::map<std::string, UnloadedVersion> unloaded;  ///< By hash.
  bool is_deleted = false;                          ///< Or it has gone to another node.

  std::shared_ptr<CollectionCatalog> catalog;  ///< From its first version with collections on.
  const Ownership* cluster = nullptr;          ///< Set with that.

  std::uint32_t turn = 0;           ///< Of `pick_version`.
  std::optional<ErrorWatch> watch;  ///< On the candidate, or else on the current version.
  std::uint64_t settling_round = 0;

  std::uint64_t active_requests = 0;
  std::vector<LiveRequest*> non_durable;  ///< Those that run and are not durable.
  std::deque<LivePtr> recent;             ///< By their ends.
  std::uint64_t recent_size = 0;
  /// Keys that are being looked up or stored. The first caller is the one whose call may start.
  std::unordered_map<std::string, std::vector<KeyedCaller>> open_keys;

  std::uint64_t late_size = 0;  ///< Of its requests that are kept for their late objects.
  std::map<std::string, Watermark> watermarks;  ///< By trigger. Some may have gone.

  std::uint64_t overloads = 0;
  std::uint64_t rollbacks = 0;
  RequestCounts counts;
  Histogram request_time;
  Metrics::Starts starts;
  std::map<std::string, Metrics::Function> functions;
};

using ServedAppPtr = std::shared_ptr<ServedApp>;

struct Books {
  enum class Phase {
    serving,
    draining,  ///< It takes no new work.
    drained,   ///< Nobody may wait any more.
    stopping,  ///< No job starts.
    stopped,   ///< The node is not heard.
  };

  Books(ServiceOptions given, Ownership* ownership);
  /// Stops each part before those that it calls.
  ~Books();

  // These need `mutex`.

  /// Null if there is none.
  [[nodiscard]] ServedAppPtr find_app(std::string_view name) const;
  /// Null if it is not in memory, or has expired.
  [[nodiscard]] LivePtr find_request(RequestId id) const;
  /// Adds the app's name and the time of expiry. None if it has expired or the app has gone.
  [[nodiscard]] std::optional<RequestSummary> summary_of(const RequestHead& head) const;
  /// If this node cannot answer for that app now, not even that there is none.
  [[nodiscard]] std::optional<Refusal> misdirection(std::string_view app) const;
  /// Where that request would be stored, or why this node cannot answer for it.
  [[nodiscard]] Answer<AppStoragePtr> storage_of(RequestId id) const;
  /// Null if that app is not claimed here. Only in a cluster.
  [[nodiscard]] AppStoragePtr find_storage(std::string_view app) const;

  // These do not.

  /// Why a request that is neither in memory nor on disk cannot be found.
  [[nodiscard]] Refusal unknown_request(RequestId id) const;

  Ownership* const cluster;    ///< Null on a server alone.
  Service* service = nullptr;  ///< Whose they are.
  const ServiceOptions options;
  std::atomic<Phase> phase{Phase::serving};

  const Fd folder_lock;
  std::optional<CrashLog> crashes;  ///< If there are plug-ins.
  TriggerRegistry triggers;
  std::string plugin_trouble;  ///< Why plug-ins were left out, if any were.
  /// For uploads, and results that are read back. The node's store does not count it.
  const std::shared_ptr<AppStore> scratch;
  const ServerClock clock;
  const Time started_at = clock.now();
  const std::shared_ptr<AdmissionCounter> uploads = std::make_shared<AdmissionCounter>();
  const std::shared_ptr<AdmissionCounter> request_puts = std::make_shared<AdmissionCounter>();
  std::optional<CodeCache> code;  ///< In a cluster.

  Workers timers{"timers", 1};
  Workers readers{"readers", 3};
  Workers admin{"admin", 1};
  Workers builders{"builders", 4};

  /// Held while an app's record changes, which takes a write. Take it before `mutex`.
  std::mutex admin_mutex;
  /// Guards what follows, and the apps, versions and requests. Call no reply while holding it, nor
  /// a call of the node that takes a handler.
  mutable std::mutex mutex;
  std::map<std::string, ServedAppPtr, std::less<>> apps;
  std::map<AppNumber, ServedAppPtr> apps_by_number;
  std::map<std::uint64_t, VersionPtr> versions_by_number;
  std::unordered_map<AppId, VersionPtr> versions_by_id;
  std::unordered_map<RequestId, LivePtr, RequestIdHash> requests;
  std::uint64_t active_requests = 0;
  std::uint64_t waiter_count = 0;
  std::set<RequestId> retrying;  ///< Or being deleted.
  std::map<std::string, std::shared_ptr<AdmissionCounter>>
      edge_requests;  ///< Of local endpoints, by app.
  const std::shared_ptr<OpenEdgeRequests> open_at_endpoints = std::make_shared<OpenEdgeRequests>();
  /// The deploys of a name take turns. The first is under way.
  std::map<std::string, std::deque<Workers::Job>> deploys;
  std::map<AppTag, AppStoragePtr> storages;
  JournalMetrics closed_journals;
  ClaimTable claims;  ///< Of the versions that take traffic.

  AppStoragePtr only_storage;  ///< Of a server alone. It is constant, and among `storages`.
  Tracker tracker{*this};
  std::optional<Node> node;
};

Refusal no_such_app(std::string_view name);
Refusal not_loaded(const ServedApp& app);
/// If that app could not be loaded. It takes the mutex.
std::optional<Refusal> if_not_loaded(Books& books, const std::string& app);
Refusal key_mismatch(std::string_view key);
Refusal server_is_stopping();
Refusal app_has_moved(std::string_view name);
/// Why the journal cannot take a new request now, if it cannot.
std::optional<Refusal> journal_refusal(const Journal& journal);
/// For a call that may be repeated: `refusal`, unless its cause may be that the app has moved.
Refusal unless_moved(const AppStorage& storage, Refusal refusal);

/// For the exception that is being handled.
Refusal current_refusal();

[[noreturn]] inline void refuse(const Refusal& refusal) {
  throw Refused{refusal.kind, refusal.detail, refusal.is_lasting};
}

/// `Books::storage_of`. If that refuses, this unlocks the books' mutex, answers, and returns null.
template <class T>
AppStoragePtr storage_or_refuse(const Books& books, std::unique_lock<std::mutex>& lock,
                                RequestId id, const Reply<T>& reply) {
  Answer<AppStoragePtr> found = books.storage_of(id);
  if (auto* storage = std::get_if<AppStoragePtr>(&found)) return std::move(*storage);
  lock.unlock();
  reply(std::get<Refusal>(std::move(found)));
  return nullptr;
}

/// What `make` returns, or the refusal for what it throws.
template <class T, class Make>
Answer<T> answer_of(Make make) {
  try {
    return make();
  } catch (const std::exception&) {
    return current_refusal();
  }
}

}  // namespace sakia::impl
