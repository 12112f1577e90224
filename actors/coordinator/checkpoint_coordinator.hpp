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

/// A ledger of a version: the coordinator's own or, in a cluster, a **branch** on another node. One
/// that is lost never comes back.
enum class HomeId : std::uint64_t { own };

/// What a server asks of its `Keeper`. See `Node` for each. A `done` is only held until then.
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
/// For a version's ledger.
struct Tell {
  AppId app{};
  Event event;
};
/// That ledger's last cut is stored.
struct Stored {
  AppId app{};
  HomeId home = HomeId::own;
  /// Set if it has written to collections.
  std::weak_ptr<Steward> steward{};
  ProposalId proposal{};
};

// These two are for the relay.

struct Visit {
  AppId app{};
  CheckpointPtr first;
  std::shared_ptr<Visited> answer;
};
struct Start {
  AppId app{};
  DistantCall call;
  std::shared_ptr<std::string> answer;
};

/// From another thread; outside a server too.
struct Job {
  std::function<void()> run;
};

}  // namespace keep

using KeeperCall = std::variant<keep::Install, keep::Retire, keep::Remove, keep::Tell, keep::Stored,
                                keep::Visit, keep::Start, keep::Job>;

/// The coordinator's decisions on a server. It keeps the last checkpoint of every request and
/// cross-request trigger, so that a version whose actors fail goes on from there, and passes what
/// must last to the `Recorder`. Calls, news and a time go in; it has no clock or thread.
class Keeper {
 public:
  struct ForBranch {
    AppId app{};
    HomeId home{};
    Event event;
  };

  /// `post` is called from any thread, and must lead to that call. The stewards of collections get
  /// `clock`, and numbers that count up from `seed`, which is random.
  Keeper(Recorder& recorder, std::function<void(KeeperCall)> post, std::function<Time()> clock,
         std::uint64_t seed)
      : recorder_{recorder}, post_{std::move(post)}, clock_{std::move(clock)}, seed_{seed} {}

  void load(AppId app, std::shared_ptr<const Plan> plan, std::shared_ptr<VaultAccess> access = {});
  void apply(KeeperCall call, Time now);
  void hear(AppId from, std::vector<News> news, Time now, HomeId home = HomeId::own);
  /// The ledger is gone, with all that it had not cut. It must not be heard again.
  void lose(AppId app, const std::string& cause, Time now, HomeId home = HomeId::own);

  /// Stores the writes to collections that have become ready. Call it in every turn.
  void advance(Time now);

  /// Makes it a cluster's: `choose` names the home of each request that starts.
  using Choose = std::function<HomeId(AppId, const Checkpoint&)>;
  void place_with(Choose choose) { choose_ = std::move(choose); }
  /// Null unless the version is installed, and has collections.
  [[nodiscard]] std::shared_ptr<Steward> steward_of(AppId app) const;
  /// While other nodes serve calls of a version by themselves, it is not unloaded.
  void set_lent(AppId app, bool is_lent);
  /// After a steward has heard a note.
  void take_deliveries(const std::string& name);
  /// An installed version has a new, empty branch.
  void open(AppId app, HomeId home);

  /// The versions that may have events. It is valid until the next of the calls above.
  const std::vector<AppId>& stirred();
  /// What the version's ledger is to hear now.
  std::vector<Event> take_events(AppId app, Time now);
  /// When that may give more.
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] std::size_t active_requests() const;
  /// How many lost ledgers have had requests.
  [[nodiscard]] std::uint64_t resumptions() const { return resumptions_; }

  /// The versions to unload, each with what to let go of after that. Its owner empties this.
  std::vector<std::pair<AppId, std::vector<std::shared_ptr<void>>>> unloads;
  /// In order. Its owner empties this too.
  std::vector<ForBranch> for_branches;

 private:
  struct Kept {
    CheckpointPtr checkpoint;
    std::uint64_t number = 0;  ///< In order of their beginning.
    int crashes = 0;           ///< That it has caused.
    int losses = 0;            ///< Of its objects.
    bool is_cancelled = false;
    HomeId home = HomeId::own;
    Time side_effects_from;
  };

  struct Home {
    bool is_storing = false;
    std::vector<std::shared_ptr<PutResult>> storing_puts;
    std::optional<std::string> loss;  ///< Of a branch, whose requests wait until its cut is stored.
  };

  /// A cut that the keeper has not heard yet, since replicas are still to prepare its writes.
  struct Proposed {
    std::shared_ptr<news::Cut> cut;
    ProposalId proposal{};
  };

  struct Version {
    std::shared_ptr<const Plan> plan;
    std::shared_ptr<VaultAccess> access;
    std::shared_ptr<Steward> steward;  ///< Once it is installed.
    bool is_lent = false;
    Lineage* lineage = nullptr;  ///< Once it is installed.
    std::uint64_t deployment = 0;
    bool has_side_effects = false;
    std::shared_ptr<const Controls> controls = std::make_shared<Controls>();
    std::unordered_map<RequestId, Kept, RequestIdHash> requests;
    std::vector<Event> unsent;
    Home own;
    std::map<HomeId, Home> branches;
    std::size_t away = 0;  ///< Requests in branches, and their cuts that are being stored.
    /// Drains and flushes wait until nothing is away, each up to a deadline.
    std::multimap<Time, Event> held;
    Time restart_at = never;  ///< Set from a loss until its ledger hears again.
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
  static void on(keep::Visit& /*visit*/) {}
  static void on(keep::Start& /*start*/) {}
  static void on(keep::Job& job) { job.run(); }
  void open_collections(Version& version, const std::shared_ptr<Deposit>& deposit);
  void propose(AppId app, Version& version, HomeId home, std::shared_ptr<news::Cut> cut);
  /// Drops a ledger's proposed cut, if it has one.
  void withdraw(AppId app, Version& version, HomeId home);
  void on_cut(AppId app, Version& version, HomeId home, news::Cut& cut, ProposalId proposal = {});
  void on_drained(AppId app, Version& version);

  /// Null if it is gone. Otherwise it is now among the stirred.
  Version* find(AppId app);
  Kept& keep(Version& version, CheckpointPtr checkpoint, HomeId home);
  static void move(Version& version, Kept& kept, HomeId home);
  HomeId choose_home(AppId app, const Checkpoint& checkpoint);
  /// The home of the request that an event is about, or else its own.
  static HomeId home_for(const Version& version, const Event& event);
  void tell(AppId app, Version& version, HomeId home, Event event);
  void end_resuming(Version& version);
  /// Starts the requests of a lost ledger again, or ends them.
  void resume_all(AppId app, Version& version, HomeId lost, const std::string& cause);
  static void hold_drains(Version& version, Time now);
  void forget(Version& version, const Ended& ended);
  void pass_on_from(Lineage& lineage);
  void unload(AppId app);

  Recorder& recorder_;
  std::function<void(KeeperCall)> post_;
  std::function<Time()> clock_;
  std::uint64_t seed_;
  Choose choose_;
  Time now_;
  std::map<AppId, Version> versions_;
  /// Those with requests, events or timers, and some more. The others cost a turn nothing.
  std::vector<AppId> stirred_;
  std::map<std::string, Lineage> lineages_;
  std::map<std::string, std::shared_ptr<Steward>> stewards_;
  std::map<std::pair<AppId, HomeId>, Proposed> proposed_;
  std::uint64_t request_count_ = 0;
  std::uint64_t resumptions_ = 0;
  /// Requests that ended badly so lately that an attempt may still run, and until when.
  std::unordered_map<RequestId, Time, RequestIdHash> cut_off_;
  std::deque<std::pair<Time, RequestId>> cut_off_by_time_;
};

}  // namespace sakia::impl
