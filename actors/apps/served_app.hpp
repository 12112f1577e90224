#pragma once

#include "actors/app_handle.hpp"
#include "actors/apps/app_storage.hpp"
#include "actors/apps/call_lengths.hpp"
#include "actors/apps/follower_state.hpp"
#include "actors/apps/open_edge_requests.hpp"
#include "actors/apps/permit.hpp"
#include "actors/apps/records.hpp"
#include "actors/apps/rollout.hpp"
#include "actors/schedules/tick_tracker.hpp"
#include "actors/sources/served_source.hpp"
#include "core/route_map.hpp"
#include "net/async/strand.hpp"

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

struct AppGroups;
struct CollectionCatalog;
struct LocalEndpoint;
struct ServedApp;

/// In which groups a version's requests may fire `serial` functions.
enum class SerialUse : std::uint8_t {
  none,
  by_group,  ///< Its plan `is_divisible_by_group`.
  anywhere,
};

/// A loaded version. Only its counts change once it is in the `AppTable`.
struct ServedVersion {
  StoredVersion stored;
  AppHandle handle;
  std::shared_ptr<ServedApp> app;
  std::vector<Metrics::Function*> functions;  ///< In the plan's order; they lie in `app`.
  bool has_side_effects = false;
  std::uint64_t active_requests = 0;
  std::uint64_t followers_requests = 0;  ///< As they last reported them.
  std::uint64_t waiting_objects = 0;     ///< In front of its cross-request triggers.
  std::string service;                   ///< Its ID.
  std::shared_ptr<const RouteMap> routes;
  /// Set for a call of an app that another node coordinates. The version is then in no table, and
  /// has only `handle` and `routes` besides.
  std::shared_ptr<LocalEndpoint> endpoint{};
  std::vector<TimetablePtr> schedules{};
  bool has_backlog = false;  ///< So large that sources should wait.
  // The `AppTable` sets these three.
  SerialUse serial_use = SerialUse::none;
  bool may_span_shards = false;
  bool may_span_nodes = false;
  /// On a further shard: when the requests began that its `TriggerFeeder` holds each trigger for.
  std::map<TriggerIndex, std::multiset<Time>> unstarted{};
};

using VersionPtr = std::shared_ptr<ServedVersion>;

/// An older version that cannot be loaded. It stays in its app's record while it has work.
struct UnloadedVersion {
  [[nodiscard]] bool has_work() const { return requests > 0 || may_have_other_work; }

  StoredVersion stored;
  std::string error;
  std::uint64_t requests = 0;
  /// A follower runs requests of it, or a trigger that no loaded version has holds objects.
  bool may_have_other_work = false;
};

using UnloadedVersions = std::map<std::string, UnloadedVersion>;  ///< By hash.

/// What an app's shards on one node have in common, so that its limits hold for all together.
struct AppCommons {
  std::shared_ptr<AppSlot> slot;
  std::shared_ptr<AdmissionCounter> admitted;
  std::shared_ptr<AdmissionCounter> puts;
  std::shared_ptr<AdmissionCounter> unstarted_children;
  std::shared_ptr<AdmissionCounter> visits;
  std::shared_ptr<std::atomic<std::uint64_t>> waiting_objects;
};

/// A deployed app: its versions, and its figures.
struct ServedApp {
  ServedApp(AppStoragePtr its_storage, StoredApp record);
  ServedApp(AppStoragePtr its_storage, StoredApp record, AppCommons shared);

  [[nodiscard]] AppCommons commons() const {
    return {slot, admitted, puts, unstarted_children, visits, waiting_objects};
  }
  /// Whether new calls start here. Otherwise they go to its home.
  [[nodiscard]] bool takes_calls() const {
    return !follower || (is_spread && storage->has_terms());
  }
  /// After a change of its figures or versions, of which its home must hear.
  void note_news() {
    if (follower && !std::exchange(follower->has_news, true)) follower->on_news();
  }
  [[nodiscard]] const std::string& name() const { return slot->name; }
  [[nodiscard]] const StoredApp& record() const { return rollout.record(); }
  /// Whether it has been deleted, or has gone to another node.
  [[nodiscard]] bool is_gone() const { return is_deleted || storage->is_closed; }
  /// For an app with no `current` version.
  [[nodiscard]] Refusal not_loaded() const;

  /// The pin of the version that has that number and a role, or else null.
  [[nodiscard]] const VersionPtr& pin_of(std::uint64_t version) const;
  /// The pin of a new request's version.
  const VersionPtr& pick_version() { return pin_of(rollout.pick()); }
  /// Whether the version is only kept for a rollback.
  [[nodiscard]] bool is_idle(const ServedVersion& version) const {
    return &version == previous.get() && version.active_requests + version.followers_requests == 0;
  }
  /// Whether further shards may send objects to its cross-request triggers.
  [[nodiscard]] bool is_fed_by_shards() const;
  /// What the versions that take traffic claim at the edge.
  [[nodiscard]] RouteClaims claims() const;
  /// Of the event-time triggers that its versions have.
  [[nodiscard]] std::vector<Watermark> live_watermarks() const;
  /// A sink whose backlog holds sources and callers back, or else null.
  [[nodiscard]] const SinkStatus* full_sink() const;

  const AppStoragePtr storage;
  const std::shared_ptr<AppSlot> slot;
  const std::shared_ptr<AdmissionCounter> admitted;
  const std::shared_ptr<AdmissionCounter> puts;  ///< That wait for the node.
  /// Its requests' calls in the `ChildOutbox`.
  const std::shared_ptr<AdmissionCounter> unstarted_children;
  const std::shared_ptr<AdmissionCounter> visits;  ///< The `edge_requests` of all shards.
  const std::shared_ptr<OpenEdgeRequests> edge_requests =
      std::make_shared<OpenEdgeRequests>(visits);
  /// The sum of those of its versions at the first shard.
  const std::shared_ptr<std::atomic<std::uint64_t>> waiting_objects;

  // Only the coroutine that has `AppUpdater`'s turn changes this group, or the record in `rollout`.
  Rollout rollout;
  std::vector<VersionPtr> versions;  ///< Those that are loaded, oldest first.
  /// The rollout's three roles. Each is null or a **pin**: a version retires when the last copy of
  /// its pin goes. `current` is null if the app could not be loaded.
  VersionPtr current;
  VersionPtr candidate;
  VersionPtr previous;
  /// Pins of all that the app had at its start, until each follower has said which it uses.
  std::map<std::uint64_t, VersionPtr> inherited;
  std::string error;  ///< Why it could not be loaded.
  UnloadedVersions unloaded;
  bool is_deleted = false;
  std::uint64_t revision = 1;                  ///< As in `FollowerTerms`.
  std::shared_ptr<CollectionCatalog> catalog;  ///< From its first version with collections on.
  std::uint64_t drains = 0;                    ///< That are under way.
  std::uint64_t flush_round = 0;               ///< See `AppUpdater::flush_previous`.

  // These two are the `ScheduleRunner`'s.
  TickTracker ticks;
  std::optional<Strand::Timer> tick_timer;

  // These are the `SourceRunner`'s, and the `SourceRecords`'.
  std::map<std::string, ServedSource> sources;  ///< By name. None is ever erased.
  std::optional<Strand::Timer> source_timer;
  std::size_t source_drains = 0;  ///< That are under way.
  std::uint64_t source_drain_round = 0;

  std::optional<FollowerState> follower;  ///< Set if its home is another shard or node.
  bool is_spread = false;                 ///< For a follower: its terms let it take calls.
  // These two are the first shard's.
  bool shards_take_calls = false;
  CallLengths call_lengths;
  /// From its first version with `serial` on, unless it can have no followers.
  std::shared_ptr<AppGroups> groups;

  std::uint64_t active_requests = 0;
  std::uint64_t followers_requests = 0;  ///< As they last reported them.
  AdmittedLoad elsewhere;                ///< On other nodes, as they last reported it.
  std::uint64_t late_size = 0;           ///< Of its requests that are kept for their late objects.
  std::map<std::string, Watermark> watermarks;  ///< By trigger. Some may have gone.
  std::vector<SinkStatus> sinks;
  std::uint64_t overloads = 0;
  std::uint64_t rollbacks = 0;
  RequestCounts counts;
  Histogram request_time;
  Metrics::Starts starts;
  std::map<std::string, Metrics::Function> functions;
};

using ServedAppPtr = std::shared_ptr<ServedApp>;

}  // namespace sakia::impl
