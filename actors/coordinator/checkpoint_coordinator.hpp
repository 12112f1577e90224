#pragma once

#include "actors/coordinator/calls.hpp"
#include "actors/coordinator/collection_writes.hpp"
#include "actors/coordinator/embedded_children.hpp"
#include "actors/coordinator/lingering_attempts.hpp"
#include "actors/coordinator/recorder.hpp"
#include "actors/coordinator/request_table.hpp"
#include "actors/coordinator/stored_children.hpp"
#include "actors/coordinator/trigger_ownership.hpp"
#include "actors/sinks/sink_coordinator.hpp"
#include "core/clock.hpp"

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The coordinator's decisions. It knows which requests run in which engine, and who waits for
/// each.
///
/// With a `Recorder`, it also keeps the last checkpoint of every request and cross-request trigger,
/// so that a version whose actors fail goes on from there, and passes what must last to the
/// recorder. Without one, those requests fail. It has no clock or thread.
class CheckpointCoordinator {
 public:
  struct ForRemoteShard {
    AppId app{};
    OwnerId owner{};
    Event event;
  };
  /// Names the engine for each request that starts.
  using Choose = std::function<OwnerId(AppId, const Checkpoint&)>;

  /// `recorder` is null on a node that stores no requests. `post` is called from any thread, and
  /// must lead to an `apply` of that call. `clock` and `seed` are for `CollectionWrites`.
  CheckpointCoordinator(Recorder* recorder, std::function<void(CoordinatorCall)> post,
                        std::function<Time()> clock, std::uint64_t seed)
      : recorder_{recorder}, post_{std::move(post)}, writes_{std::move(clock), seed}, seed_{seed} {}

  /// Without a `store`, the app can neither start child requests nor be called by them.
  void load(AppId app, std::shared_ptr<const Plan> plan,
            std::shared_ptr<CollectionAccess> access = {}, std::shared_ptr<AppStore> store = {});
  void apply(CoordinatorCall call, Time now);
  void hear(AppId from, std::vector<News> news, Time now, OwnerId owner = OwnerId::own);
  /// The engine is gone, with all that was in no commit batch. It must not be heard again.
  void lose(AppId app, const std::string& cause, Time now, OwnerId owner = OwnerId::own);
  /// Stores the writes to collections that have become ready, and starts those of sinks. Call it in
  /// every turn.
  void advance(Time now);
  /// Unloads a version at once. Its requests end as cancelled.
  void abandon(AppId app, Time now);
  /// The node stops: answers everyone who waits for a request or a drain.
  void stop();
  /// Its owner carries out their orders.
  SinkCoordinator& sinks() { return sinks_; }

  // For a cluster.
  [[nodiscard]] Recorder* recorder() const { return recorder_; }
  void place_with(Choose choose) { choose_ = std::move(choose); }
  /// An installed version has a new, empty remote shard.
  void open(AppId app, OwnerId owner);
  /// Null unless the version is installed, and has collections.
  [[nodiscard]] std::shared_ptr<ReplicationCoordinator> replication_of(AppId app) const;
  /// While other nodes serve calls of a version by themselves, it is not unloaded.
  void set_served_elsewhere(AppId app, bool is_served_elsewhere);
  /// What to `hear` in place of an end whose objects do not fit on this node, for that `cause`. A
  /// result is lost, but the rest is in the request's last checkpoint too.
  Ended with_own_objects(AppId app, Ended ended, const std::string& cause);
  /// Stores the writes that other nodes have delivered to that app's replication coordinator.
  void take_deliveries(const std::string& name);

  /// The versions that may have events. It is valid until the next of the calls above.
  const std::vector<AppId>& active_versions();
  /// What the version's engine is to hear now.
  std::vector<Event> take_events(AppId app, Time now);
  /// When that may give more.
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] std::size_t active_requests() const;
  /// How many lost engines have had requests.
  [[nodiscard]] std::uint64_t resumptions() const { return resumptions_; }

  // Work for its owner, who empties these in this order.
  std::uint64_t new_firings = 0;  ///< Each will have an `Answer`.
  std::vector<to_coordinator::Answer> answers;
  std::vector<std::shared_ptr<void>> drained;
  /// The versions to unload, each with what to let go of after that.
  std::vector<std::pair<AppId, std::vector<std::shared_ptr<void>>>> unloads;
  std::vector<ForRemoteShard> for_remote_shards;

 private:
  /// One engine of a version.
  struct Shard {
    bool is_storing = false;  ///< Its last commit batch.
    std::vector<std::shared_ptr<PutResult>> storing_puts;
    /// Set if a remote shard was lost while it was storing. Its requests wait for that write.
    std::optional<std::string> loss;
  };
  struct WaitingDrain {
    std::shared_ptr<void> done;
    Time deadline = never;
  };
  struct Version {
    AppId id{};
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<CollectionAccess> access;
    std::shared_ptr<AppStore> store;
    bool has_side_effects = false;
    // These three are set when it is installed.
    std::shared_ptr<ReplicationCoordinator> replication;
    TriggerOwnership* ownership = nullptr;
    std::uint64_t deployment = 0;

    std::shared_ptr<const Controls> controls = std::make_shared<Controls>();
    RequestTable requests;
    std::uint64_t firing_count = 0;
    std::vector<Event> unsent;
    Shard own;
    std::map<OwnerId, Shard> remote_shards;
    std::deque<WaitingDrain> drains;   ///< Oldest first.
    std::size_t drains_for_sinks = 0;  ///< So many of those wait only for its sinks.
    /// Outside a server: the ends that callers get once the sinks have room.
    std::vector<to_coordinator::Answer> held_answers;
    bool retires_after_sinks = false;
    /// Drains and flushes wait until there is no remote work, each up to a deadline.
    std::multimap<Time, Event> held;
    Time restart_at = never;  ///< Set from a loss until its engine hears again.
    Time last_loss;
    bool is_served_elsewhere = false;
    bool is_retiring = false;
    bool is_active = false;
    std::vector<std::shared_ptr<void>> when_unloaded;
  };

  void on(to_coordinator::StartRequest& call);
  void on(to_coordinator::Install& install);
  void on(to_coordinator::Retire& retire);
  void on(to_coordinator::Remove& remove);
  void on(to_coordinator::Feed& feed);
  void on(to_coordinator::Snapshot& snapshot) const;
  void on(to_coordinator::Drain& drain);
  void on(to_coordinator::Answer& answer) { answers.push_back(std::move(answer)); }
  void on(to_coordinator::Tell& tell);
  void on(to_coordinator::Stored& stored);
  static void on(to_coordinator::TakeNoWork& /*call*/) {}
  static void on(to_coordinator::FromNetwork& /*call*/) {}
  static void on(to_coordinator::StoreCall& /*call*/) {}
  static void on(to_coordinator::Job& job) { job.run(); }

  /// Null if it is gone. Otherwise it is now among the active versions.
  Version* find(AppId app);
  void unload(AppId app);

  /// Hands a request to that engine. Every request starts here.
  RequestTable::Entry& start(Version& version, CheckpointPtr checkpoint, OwnerId owner,
                             Time side_effects_from);
  OwnerId choose_owner(const Version& version, const Checkpoint& checkpoint);
  void tell(Version& version, OwnerId owner, Event event);
  void add_firing(Version& version, RequestId id);
  /// Forgets a request, and answers its handler or else adds its end to `for_recorder`.
  void end(Version& version, Ended&& ended, std::vector<Ended>& for_recorder);
  RequestTable::Entry forget(Version& version, const Ended& ended);
  void record_ends(std::vector<Ended> ended);
  /// Starts the requests of a lost engine again, or ends them.
  void recover_requests(Version& version, OwnerId lost, const std::string& cause);
  void end_resuming(Version& version);
  /// Starts a request that has left that version's engine in the newest version.
  void move_request(Version& from, const Checkpoint& checkpoint);
  /// The version to which the request has moved from that one, or else that one.
  Version& holder_of(RequestId request, Version& version);

  /// Carries out what `embedded_children_` has decided.
  void pass_on_children();

  void store(Version& version, OwnerId owner, news::CommitBatch& batch, ProposalId proposal = {});
  void pass_on_from(TriggerOwnership& ownership);
  /// On a further shard: tells the first what is new for the app's triggers.
  void feed_triggers(const Version& version);
  /// Whether requests or writes of the version are on their way outside its own engine.
  [[nodiscard]] bool has_remote_work(const Version& version) const;
  void hold_drains(Version& version, Time now) const;
  void on_drained(Version& version, std::size_t count);
  void release_drains(Version& version, std::size_t count);
  /// Lets go on what has waited for the version's sinks, and need not any longer.
  void follow_sinks(Version& version);
  void release_answers(Version& version);
  [[nodiscard]] static Time deadline_for_sinks(const Version& version);

  Recorder* recorder_;
  std::function<void(CoordinatorCall)> post_;
  CollectionWrites writes_;
  std::uint64_t seed_;
  // A node uses the first of these if it has no recorder, and otherwise the second.
  EmbeddedChildren embedded_children_{~seed_};
  StoredChildren stored_children_{recorder_, post_};
  SinkCoordinator sinks_{recorder_, post_, seed_};
  Choose choose_;
  Time now_;
  std::map<AppId, Version> versions_;
  /// Those with requests, events or timers, and some more. The others cost a turn nothing.
  std::vector<AppId> active_;
  std::map<std::string, TriggerOwnership> ownerships_;
  LingeringAttempts lingering_;
  std::uint64_t resumptions_ = 0;
};

}  // namespace sakia::impl
