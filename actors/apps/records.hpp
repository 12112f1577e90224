// What the service tells of apps and requests. docs/http.md explains the fields.
#pragma once

#include <sakia/status.hpp>
#include "actors/connectors/source_step.hpp"
#include "actors/remote/peers.hpp"
#include "buckets/activity.hpp"
#include "buckets/checkpoint.hpp"
#include "buckets/journal/journal_metrics.hpp"
#include "buckets/journal/request_records.hpp"
#include "buckets/store/object.hpp"
#include "core/clock.hpp"
#include "core/histogram.hpp"
#include "core/ids.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

struct CollectionSummary {
  std::string name;
  bool is_strong = false;
  std::uint64_t keys = 0;
  std::uint64_t bytes = 0;
  // These name nodes, and are empty on a server alone.
  std::vector<std::string> holders;
  std::string leader;
  std::uint64_t term = 0;
};

struct AppSummary {
  struct Version {
    std::string version;
    std::string service;  ///< Empty if it is not loaded.
    Time deployed_at;
  };
  struct Rollback {
    std::string version;  ///< That was dropped.
    Time at;
    std::string reason;  ///< Empty if a user asked for it.
  };

  /// An older version that cannot be loaded, and whose requests wait.
  struct Unloaded {
    std::string version;
    std::uint64_t requests = 0;
    std::string error;
  };

  std::string name;
  std::string version;
  std::string service;
  Time deployed_at;
  bool is_paused = false;
  std::string entry;
  std::uint64_t active_requests = 0;
  std::string error;  ///< Empty unless it could not be loaded.
  std::optional<Version> candidate;
  std::uint32_t percent = 0;  ///< Of new requests, for the candidate.
  std::optional<Version> previous;
  std::optional<Time> watched_until;
  std::optional<Rollback> last_rollback;
  std::vector<CollectionSummary> collections;
  std::vector<Unloaded> unloaded;
  std::vector<std::string> missing_secrets;  ///< It asks for them, and they are not set.
  std::vector<Watermark> watermarks;
};

struct TriggerSummary {
  enum class State { active, paused, deleted };

  std::string name;
  std::string bucket;
  std::string kind;
  std::string run;
  State state = State::active;
  std::uint64_t held = 0;
  std::uint64_t paused_firings = 0;
  std::string waits_for;
  std::optional<Watermark> watermark;  ///< Of an event-time trigger.
};

struct SourceSummary {
  enum class State { active, waiting, failing, paused };

  std::string name;
  std::string kind;
  std::string run;
  State state = State::active;
  std::string waits_for{};
  SourceStatus status{};
  std::uint64_t set_aside = 0;
  std::optional<Time> watermark{};
};

/// Since the server started.
struct RequestCounts {
  std::uint64_t succeeded = 0;
  std::uint64_t failed = 0;
  std::uint64_t cancelled = 0;
};

/// The graph is the current version's; the figures are of all versions.
struct AppDetails {
  struct Version {
    std::string version;
    Time deployed_at;
    bool is_current = false;
    std::uint64_t active_requests = 0;
    std::string service;  ///< Empty if it is not loaded.
    std::uint32_t percent = 0;
  };
  struct Function {
    std::string name;
    std::vector<std::string> sends;
    std::optional<std::string> on_failure;
    bool side_effects = false;
    bool is_serial = false;
    std::optional<Rate> rate;
    std::uint64_t queued = 0;
    std::uint64_t running = 0;
    std::uint64_t done = 0;    ///< Attempts that returned.
    std::uint64_t failed = 0;  ///< Attempts that did not.
  };
  struct Bucket {
    std::string name;
    bool is_external = false;
  };
  struct Schedule {
    ScheduleSpec spec;
    std::optional<Time> next;  ///< By the system clock. None while the app is paused.
  };

  AppSummary summary;
  std::vector<Version> versions;  ///< With traffic or requests. The current one is last.
  std::vector<Function> functions;
  std::vector<Bucket> buckets;
  std::vector<TriggerSummary> triggers;
  std::vector<Schedule> schedules;
  std::vector<SourceSummary> sources;
  std::vector<SinkStatus> sinks;
  RequestCounts requests;
  std::uint64_t executors = 0;
};

struct RequestDetails {
  RequestSummary summary;
  Params params;
  RequestActivity activity;             ///< Empty unless it runs.
  std::vector<AttemptRecord> attempts;  ///< Those that have ended, by their start.
  std::uint64_t attempts_omitted = 0;
  std::vector<Watermark> watermarks;  ///< Of its app.
  std::vector<ChildRecord> children{};
  std::uint64_t child_count = 0;  ///< Listed or not.
};

/// How a request stands, for its caller.
struct RequestResult {
  RequestId id;
  RequestState state = RequestState::running;
  bool is_timed_out = false;
  std::string error;
  std::vector<ObjectPtr> replies;  ///< By key.
};

struct RequestPage {
  std::vector<RequestSummary> requests;  ///< Newest first.
  std::string next;                      ///< For `RequestFilter::before`. Empty at the end.
};

struct ServerStatus {
  Time started_at;
  Status node;  ///< `active_requests` are the service's.
  std::vector<AppSummary> apps;
  std::optional<ClusterCounts> cluster;  ///< On a node of a cluster.
  Duration clock_lag{};                  ///< See `Service::clock_lag`.
};

/// Since the server started, or the app was first deployed.
struct Metrics {
  struct Function {
    std::string name;
    std::uint64_t done = 0;
    std::uint64_t failed = 0;
    Histogram attempt_time;
  };
  struct Starts {
    Histogram boot;
    Histogram ready;
    Histogram user_code;  ///< From a request's start to that of its first attempt.
  };
  struct App {
    std::string name;
    std::uint64_t active_requests = 0;
    std::uint64_t overloads = 0;  ///< Calls that admission refused.
    RequestCounts requests;
    Histogram request_time;
    std::vector<Function> functions;
    std::uint64_t rollbacks = 0;  ///< For its errors.
    Starts starts;
    std::vector<Watermark> watermarks;
    std::uint64_t late_size = 0;  ///< Of the requests that are kept for late objects.
    std::vector<SourceSummary> sources{};
    std::vector<SinkStatus> sinks{};
  };
  std::vector<App> apps;
  JournalMetrics journal;
};

/// The `RequestFilter::before` that goes on after this request: its start in nanoseconds, a dot and
/// its ID. Lists are in the order of those two.
std::string cursor_of(const RequestSummary& request);

/// As a function's context has it.
std::string invocation_id(RequestId request, std::uint64_t serial, std::uint64_t hop);

}  // namespace sakia::impl
