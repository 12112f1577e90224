#pragma once

#include "actors/coordinator/recorder.hpp"
#include "actors/coordinator/trigger_ownership.hpp"
#include "actors/remote/routing_table.hpp"
#include "buckets/collections/replication_coordinator.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace sakia::impl {

/// An engine of a version: the coordinator's own or, in a cluster, a **remote shard** on another
/// node. One that is lost never comes back.
enum class OwnerId : std::uint64_t { own };

/// What a server asks of its `CheckpointCoordinator`. See `Node` for each. A `done` is only held
/// until then.
namespace keep {

struct Install {
  std::vector<Deployment> versions;
  std::shared_ptr<Streams> stored;
};
struct Retire {
  AppId app{};
  std::shared_ptr<void> done;
};
struct Remove {
  std::string name;
  std::shared_ptr<void> done;
};
/// For a version's engine.
struct Tell {
  AppId app{};
  Event event;
};
/// That engine's last commit batch is stored.
struct Stored {
  AppId app{};
  OwnerId owner = OwnerId::own;
  /// Set if it has written to collections.
  std::weak_ptr<ReplicationCoordinator> replication{};
  ProposalId proposal{};
};

// These two are for the router.

struct EdgeRequest {
  AppId app{};
  CheckpointPtr first;
  std::shared_ptr<EdgeOutcome> answer;
};
struct Start {
  AppId app{};
  RemoteAsyncCall call;
  std::shared_ptr<std::string> answer;
};

/// From another thread; outside a server too.
struct Job {
  std::function<void()> run;
};

}  // namespace keep

using CoordinatorCall = std::variant<keep::Install, keep::Retire, keep::Remove, keep::Tell,
                                     keep::Stored, keep::EdgeRequest, keep::Start, keep::Job>;

/// The coordinator's decisions on a server. It keeps the last checkpoint of every request and
/// cross-request trigger, so that a version whose actors fail goes on from there, and passes what
/// must last to the `Recorder`. Calls, news and a time go in; it has no clock or thread.
class CheckpointCoordinator {
 public:
  struct ForRemoteShard {
    AppId app{};
    OwnerId owner{};
    Event event;
  };

  /// `post` is called from any thread, and must lead to that call. The replication coordinators of
  /// collections get `clock`, and numbers that count up from `seed`, which is random.
  CheckpointCoordinator(Recorder& recorder, std::function<void(CoordinatorCall)> post,
                        std::function<Time()> clock, std::uint64_t seed)
      : recorder_{recorder}, post_{std::move(post)}, clock_{std::move(clock)}, seed_{seed} {}

  void load(AppId app, std::shared_ptr<const Plan> plan,
            std::shared_ptr<CollectionAccess> access = {});
  void apply(CoordinatorCall call, Time now);
  void hear(AppId from, std::vector<News> news, Time now, OwnerId owner = OwnerId::own);
  /// The engine is gone, with all that it had not commit batch. It must not be heard again.
  void lose(AppId app, const std::string& cause, Time now, OwnerId owner = OwnerId::own);

  /// Stores the writes to collections that have become ready. Call it in every turn.
  void advance(Time now);

  /// Makes it a cluster's: `choose` names the owner of each request that starts.
  using Choose = std::function<OwnerId(AppId, const Checkpoint&)>;
  void place_with(Choose choose) { choose_ = std::move(choose); }
  /// Null unless the version is installed, and has collections.
  [[nodiscard]] std::shared_ptr<ReplicationCoordinator> replication_of(AppId app) const;
  /// While other nodes serve calls of a version by themselves, it is not unloaded.
  void set_lent(AppId app, bool is_lent);
  /// After a replication coordinator has heard a note.
  void take_deliveries(const std::string& name);
  /// An installed version has a new, empty remote shard.
  void open(AppId app, OwnerId owner);

  /// The versions that may have events. It is valid until the next of the calls above.
  const std::vector<AppId>& stirred();
  /// What the version's engine is to hear now.
  std::vector<Event> take_events(AppId app, Time now);
  /// When that may give more.
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] std::size_t active_requests() const;
  /// How many lost engines have had requests.
  [[nodiscard]] std::uint64_t resumptions() const { return resumptions_; }

  /// The versions to unload, each with what to let go of after that. Its owner empties this.
  std::vector<std::pair<AppId, std::vector<std::shared_ptr<void>>>> unloads;
  /// In order. Its owner empties this too.
  std::vector<ForRemoteShard> for_remote_shards;

 private:
  struct Kept {
    CheckpointPtr checkpoint;
    std::uint64_t number = 0;  ///< In order of their beginning.
    int crashes = 0;           ///< That it has caused.
    int losses = 0;            ///< Of its objects.
    bool is_cancelled = false;
    OwnerId owner = OwnerId::own;
    Time side_effects_from;
  };

  struct Shard {
    bool is_storing = false;
    std::vector<std::shared_ptr<PutResult>> storing_puts;
    std::optional<std::string>
        loss;  ///< Of a remote shard, whose requests wait until its commit batch is stored.
  };

  /// A commit batch that the checkpoint coordinator has not heard yet, since replicas are still to
  /// prepare its writes.
  struct Proposed {
    std::shared_ptr<news::CommitBatch> commit_batch;
    ProposalId proposal{};
  };

  struct Version {
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<CollectionAccess> access;
    std::shared_ptr<ReplicationCoordinator> replication;  ///< Once it is installed.
    bool is_lent = false;
    TriggerOwnership* ownership = nullptr;  ///< Once it is installed.
    std::uint64_t deployment = 0;
    bool has_side_effects = false;
    std::shared_ptr<const Controls> controls = std::make_shared<Controls>();
    std::unordered_map<RequestId, Kept, RequestIdHash> requests;
    std::vector<Event> unsent;
    Shard own;
    std::map<OwnerId, Shard> remote_shards;
    std::size_t away =
        0;  ///< Requests in remote shards, and their commit batches that are being stored.
    /// Drains and flushes wait until nothing is away, each up to a deadline.
    std::multimap<Time, Event> held;
    Time restart_at = never;  ///< Set from a loss until its engine hears again.
    Time last_loss;
    bool is_retiring = false;
    bool is_stirred = false;
    std::vector<std::shared_ptr<void>> when_unloaded;
  };

  void on(keep::Install& install);
  void on(keep::Retire& retire);
  void on(keep::Remove& remove);
  void on(keep::Tell& tell);
  void on(keep::Stored& stored);
  static void on(keep::EdgeRequest& /*edge request*/) {}
  static void on(keep::Start& /*start*/) {}
  static void on(keep::Job& job) { job.run(); }
  void open_collections(Version& version, const std::shared_ptr<CollectionCatalog>& catalog);
  void propose(AppId app, Version& version, OwnerId owner,
               std::shared_ptr<news::CommitBatch> commit_batch);
  /// Drops an engine's proposed commit batch, if it has one.
  void withdraw(AppId app, Version& version, OwnerId owner);
  void on_commit_batch(AppId app, Version& version, OwnerId owner, news::CommitBatch& commit_batch,
                       ProposalId proposal = {});
  void on_drained(AppId app, Version& version);

  /// Null if it is gone. Otherwise it is now among the stirred.
  Version* find(AppId app);
  Kept& keep(Version& version, CheckpointPtr checkpoint, OwnerId owner);
  static void move(Version& version, Kept& kept, OwnerId owner);
  OwnerId choose_owner(AppId app, const Checkpoint& checkpoint);
  /// The owner of the request that an event is about, or else its own.
  static OwnerId owner_for(const Version& version, const Event& event);
  void tell(AppId app, Version& version, OwnerId owner, Event event);
  void end_resuming(Version& version);
  /// Starts the requests of a lost engine again, or ends them.
  void resume_all(AppId app, Version& version, OwnerId lost, const std::string& cause);
  static void hold_drains(Version& version, Time now);
  void forget(Version& version, const Ended& ended);
  void pass_on_from(TriggerOwnership& ownership);
  void unload(AppId app);

  Recorder& recorder_;
  std::function<void(CoordinatorCall)> post_;
  std::function<Time()> clock_;
  std::uint64_t seed_;
  Choose choose_;
  Time now_;
  std::map<AppId, Version> versions_;
  /// Those with requests, events or timers, and some more. The others cost a turn nothing.
  std::vector<AppId> stirred_;
  std::map<std::string, TriggerOwnership> ownerships_;
  std::map<std::string, std::shared_ptr<ReplicationCoordinator>> replications_;
  std::map<std::pair<AppId, OwnerId>, Proposed> proposed_;
  std::uint64_t request_count_ = 0;
  std::uint64_t resumptions_ = 0;
  /// Requests that ended badly so lately that an attempt may still run, and until when.
  std::unordered_map<RequestId, Time, RequestIdHash> cut_off_;
  std::deque<std::pair<Time, RequestId>> cut_off_by_time_;
};

}  // namespace sakia::impl
