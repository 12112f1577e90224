#pragma once

#include "actors/lineage.hpp"
#include "actors/recorder.hpp"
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
/// The version's last cut is stored.
struct Stored {
  AppId app{};
};

}  // namespace keep

using KeeperCall =
    std::variant<keep::Install, keep::Retire, keep::Remove, keep::Tell, keep::Stored>;

/// The coordinator's decisions on a server. It keeps the last checkpoint of every request and
/// cross-request trigger, so that a version whose actors fail goes on from there, and passes what
/// must last to the `Recorder`. Calls, news and a time go in; it has no clock or thread.
class Keeper {
 public:
  /// `on_stored` is called from any thread, and must lead to `keep::Stored`.
  Keeper(Recorder& recorder, std::function<void(AppId)> on_stored)
      : recorder_{recorder}, on_stored_{std::move(on_stored)} {}

  void load(AppId app, std::shared_ptr<const Plan> plan);
  void apply(KeeperCall call, Time now);
  void hear(AppId from, std::vector<News> news, Time now);
  /// The version's actors are gone, with all that they had not cut.
  void lose(AppId app, const std::string& cause, Time now);

  /// What the version's ledger is to hear now.
  std::vector<Event> take_events(AppId app, Time now);
  /// When that may give more.
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] std::size_t active_requests() const;

  /// The versions to unload, each with what to let go of after that. Its owner empties this.
  std::vector<std::pair<AppId, std::vector<std::shared_ptr<void>>>> unloads;

 private:
  struct Kept {
    CheckpointPtr checkpoint;
    std::uint64_t number = 0;  ///< In order of their beginning.
    int crashes = 0;           ///< That it has caused.
    bool is_cancelled = false;
  };

  struct Version {
    std::shared_ptr<const Plan> plan;
    Lineage* lineage = nullptr;  ///< Once it is installed.
    std::uint64_t deployment = 0;
    bool has_side_effects = false;
    std::shared_ptr<const Controls> controls;
    std::unordered_map<RequestId, Kept, RequestIdHash> requests;
    std::vector<Event> unsent;
    bool is_storing = false;
    std::vector<std::shared_ptr<PutResult>> storing_puts;
    Time restart_at = never;  ///< Set from a loss until its ledger hears again.
    Time last_loss;
    bool is_retiring = false;
    std::vector<std::shared_ptr<void>> when_unloaded;
  };

  void on(keep::Install& install);
  void on(keep::Retire& retire);
  void on(keep::Remove& remove);
  void on(keep::Tell& tell);
  void on(keep::Stored& stored);
  void on_cut(AppId app, Version& version, news::Cut& cut);
  void on_drained(AppId app, Version& version);

  Version* find(AppId app);
  void keep(Version& version, CheckpointPtr checkpoint);
  void forget(Version& version, const Ended& ended);
  void pass_on_from(Lineage& lineage);
  void unload(AppId app);

  Recorder& recorder_;
  std::function<void(AppId)> on_stored_;
  Time now_;
  std::map<AppId, Version> versions_;
  std::map<std::string, Lineage> lineages_;
  std::uint64_t request_count_ = 0;
  /// Requests that ended badly so lately that an attempt may still run, and until when.
  std::unordered_map<RequestId, Time, RequestIdHash> cut_off_;
  std::deque<std::pair<Time, RequestId>> cut_off_by_time_;
};

}  // namespace sakia::impl
