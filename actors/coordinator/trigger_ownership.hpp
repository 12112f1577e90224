#pragma once

#include "actors/coordinator/trigger_feed.hpp"
#include "buckets/checkpoint.hpp"
#include "buckets/work.hpp"
#include "core/ids.hpp"
#include "core/plan.hpp"

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The loaded versions of one app, and its cross-request triggers as of their last commit batches.
/// Each trigger has at most one owner at a time, and moves to the newest version that has it: the
/// one that was added last. The state of a bucket actor is owned in the same way, but any version
/// that has objects for the actor gets a turn with it.
class TriggerOwnership {
 public:
  explicit TriggerOwnership(Streams stored) : streams_{std::move(stored)} {}

  /// Call `assign` after any number of these. A version may be added again.
  void add(AppId app, std::uint64_t deployment, const Plan& plan);
  void remove(AppId app);
  /// Its engine has lost all that it knew.
  void disown(AppId app);
  /// Gives each trigger that has no owner one, and asks owners that are outdated to yield.
  void assign();

  void apply(AppId from, const news::CommitBatch& commit_batch);

  // A server's further shards feed the triggers of its first.

  /// For a further shard, before the first `assign`.
  void own_none() { owns_none_ = true; }
  /// What is new since the last call, if anything is.
  std::optional<TriggerFeed> take_feed() { return std::exchange(feed_, std::nullopt); }
  void apply(TriggerFeed feed);

  // A trigger that keeps an order waits for the requests that its owner cannot see.

  /// It waits for all, until `end_resuming` has been called once more.
  void begin_resuming() { ++streams_.resuming; }
  void end_resuming();
  /// Before the version's own engine is told to resume a request.
  void on_resume(AppId app, const Plan& plan, const Checkpoint& checkpoint, Time now);

  [[nodiscard]] bool is_empty() const { return versions_.empty(); }
  /// The newest version that shares the state of each bucket actor that has objects of the request.
  /// It may be `app`, which has that `plan`. A firing with no such objects has waited for the
  /// request that has just moved, and goes where that went.
  AppId successor_of(AppId app, const Plan& plan, const Checkpoint& request);
  /// Whether a trigger is on its way to that version.
  [[nodiscard]] bool awaits_trigger(AppId app) const;
  /// Whether it is the newest with a trigger that has objects.
  [[nodiscard]] bool has_objects(AppId app) const;

  /// For the versions' engines, in order. Its owner empties this.
  std::vector<std::pair<AppId, Event>> out;

 private:
  struct Version {
    struct Trigger {
      TriggerIndex index = 0;
      std::string signature;
      bool keeps_order = false;
      Time hold = never;  ///< As of its last commit batch.
      /// The numbers and positions of the requests that no commit batch has covered yet. Both rise.
      std::deque<std::pair<std::uint64_t, Time>> unreported{};
    };

    AppId app{};
    std::uint64_t deployment = 0;
    std::map<std::string, Trigger> triggers;  ///< The cross-request ones.
    std::uint64_t resume_count = 0;
  };
  struct Owner {
    AppId app{};
    TriggerIndex trigger = 0;
    bool is_yielding = false;
    Time hold = never;  ///< As it was last told.
  };

  [[nodiscard]] const Version& newest_with(const std::string& trigger) const;
  /// The version that has waited longest for it, or else `newest`.
  const Version& next_owner(const std::string& trigger, const Version& newest);
  void note_wanted(const Version& version, TriggerIndex actor);
  void assign(const std::string& trigger, const Version& newest);
  void adopt(const std::string& trigger, const Version& version);
  [[nodiscard]] bool has_objects(const std::string& trigger) const;
  Version* find(AppId app);
  [[nodiscard]] Time hold_of(const std::string& trigger) const;
  void update_holds();
  /// Sends the trigger's owner an outbox entry. `update_holds` must follow.
  void deliver(OutboxEntryId id);
  /// Adds to the next feed, which has the holds of the last until they change.
  TriggerFeed& next_feed();
  void feed_holds();

  Streams streams_;
  std::vector<Version> versions_;
  std::map<std::string, Owner> owners_;
  std::map<std::string, std::deque<AppId>> waiting_;  ///< For the state of a bucket actor.
  AppId last_successor_{};

  std::map<std::uint32_t, TriggerFeed::Holds> holds_of_shards_;  ///< By source.
  // On a further shard.
  bool owns_none_ = false;
  TriggerFeed::Holds fed_holds_;
  std::optional<TriggerFeed> feed_;
};

}  // namespace sakia::impl
