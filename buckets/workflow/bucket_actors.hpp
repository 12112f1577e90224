#pragma once

#include "buckets/workflow/active_requests.hpp"

#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// What an engine knows of users' bucket actors: the state that each has saved, whether it may run
/// here, and when it is to hear of a drain.
///
/// On a server, a state belongs to the app's name, so the app's versions take turns with it. An
/// engine asks for it when it has objects for the actor, which wait meanwhile. It gives the state
/// up once the actor has consumed the objects of the requests that it had begun on. If the actor
/// stops consuming those, it may be waiting for objects that another version has. Then its turn is
/// **cut off**, and their requests move to the newest version. Those that cannot move yet ask for
/// another turn.
class BucketActors {
 public:
  struct CutOff {
    std::set<RequestId> moving;
    /// The actors that have objects of those, and so must start again without them.
    std::set<TriggerIndex> holders;
  };

  /// How long an actor that is to yield may consume nothing. In the newest version it doubles while
  /// the same requests come back, so that an actor's timer can ring between the turns of others.
  static constexpr Duration first_patience = std::chrono::seconds{1};
  static constexpr Duration last_patience = std::chrono::seconds{64};

  /// Both must outlive it.
  BucketActors(RequestScope& scope, ActiveRequests& requests);

  [[nodiscard]] bool has_any() const { return !actors_.empty(); }
  [[nodiscard]] bool has(TriggerIndex trigger) const { return actors_.contains(trigger); }
  /// An actor that was started in another epoch must stop, and its decisions no longer count.
  [[nodiscard]] std::uint64_t epoch_of(TriggerIndex trigger) const {
    return actors_.at(trigger).epoch;
  }
  [[nodiscard]] const std::string& state_of(TriggerIndex trigger) const {
    return actors_.at(trigger).state;
  }

  /// While the app `is_full` of firings, decisions that would start more wait, and so do all later
  /// ones of that actor. The requests whose objects they consume stay active meanwhile, which holds
  /// up callers. Returns whether it has taken `decided` to wait.
  bool defer(event::Decided& decided, bool is_full);
  /// The oldest that waits, of that actor or else of any.
  std::optional<event::Decided> take_deferred(std::optional<TriggerIndex> of = {});

  /// Whether the new state may count an object that the actor no longer holds, as when its request
  /// has been cancelled. A retry of that request would have it counted again.
  [[nodiscard]] bool needs_roll_back(const event::Decided& decided) const;
  /// After its objects have been handed over again: starts the actor anew, from its last state.
  void roll_back(TriggerIndex trigger);
  /// Takes the state. Returns false if the decisions do not count.
  bool accept(event::Decided& decided);
  /// After the actor has stopped, and its objects have been handed over again. Returns false if a
  /// drain has to go on without it.
  bool restart(TriggerIndex trigger);

  void begin_drain();
  [[nodiscard]] bool are_drained() const;

  /// Takes the handoffs out that must wait, and adds those that are due.
  void end_turn(bool is_draining);

  // On a server.

  /// After its objects have been handed over again. `stream` is null if it has saved nothing.
  void adopt(TriggerIndex trigger, const Stream* stream);
  void yield(TriggerIndex trigger);
  [[nodiscard]] Time next_timer() const;
  /// Before `end_turn`. Unless requests `may_move`, they all stay.
  CutOff cut_off_turns(bool may_move);
  /// Whether the request has moved at an actor's last cut-off.
  [[nodiscard]] bool has_moved(RequestId request) const;
  [[nodiscard]] bool has_changed() const;
  void take_changes(news::CommitBatch& batch);

 private:
  struct Actor {
    std::string state;
    std::uint64_t epoch = 0;
    bool is_here = false;  ///< This engine has its state, or it saves none.
    bool is_started = false;
    int restarts = 0;          ///< Since it last decided anything.
    bool needs_drain = false;  ///< It may have gathered something since it last heard of one.
    int unanswered_drains = 0;
    /// Set while it is to yield: the requests whose objects it still gets.
    std::optional<std::set<RequestId>> last_requests;
    Time cut_off_at = never;  ///< Set along with `last_requests`.
    Duration patience = first_patience;
    std::set<RequestId> last_moved{};
    bool is_wanted = false;
    std::deque<event::Decided> deferred{};

    // For the next commit batch.
    bool is_unsaved = false;
    bool has_yielded = false;
    bool must_ask = false;
  };

  [[nodiscard]] const TriggerPlan& plan_of(TriggerIndex trigger) const {
    return scope_.plan->triggers[trigger];
  }
  /// Null if the request has ended, or has sent the actor nothing.
  [[nodiscard]] const TriggerHost* proxy_of(RequestId request, TriggerIndex trigger) const;
  [[nodiscard]] bool holds_objects(RequestId request, TriggerIndex trigger) const;
  /// Whether another engine can go on with it, and repeat nothing.
  [[nodiscard]] bool can_move(RequestId request) const;
  void cut_off(TriggerIndex trigger, Actor& actor, bool may_move);
  void start(TriggerIndex trigger);
  void drain(TriggerIndex trigger);
  /// Whether the handoff goes to its actor now.
  bool admit(const Handoff& handoff);
  void yield_if_idle(TriggerIndex trigger, Actor& actor);
  /// Tells the actor furthest upstream, once no running request can send it more.
  void drain_next();

  RequestScope& scope_;
  ActiveRequests& requests_;
  std::map<TriggerIndex, Actor> actors_;
};

}  // namespace sakia::impl
