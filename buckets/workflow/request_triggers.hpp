#pragma once

#include "buckets/workflow/pending_objects.hpp"
#include "buckets/workflow/request_changes.hpp"
#include "buckets/workflow/request_invocations.hpp"
#include "buckets/workflow/trigger_host.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

/// One request's instances of triggers, each made on its first event, with their timers. It knows
/// which of them wait, which are to close, and which need no more objects. A bucket actor has a
/// proxy among them, which holds the request's objects while the actor decides.
class RequestTriggers {
 public:
  explicit RequestTriggers(RequestScope& scope) : scope_{scope} {}

  /// Calls `event(host)`, and passes its exception on. What the trigger does goes to
  /// `RequestScope::effects`. Returns whether the trigger has just finished.
  template <class Event>
  bool tell(TriggerIndex trigger, Event event) {
    TriggerHost& target = host(trigger);
    const bool had_finished = target.has_finished();
    if (changes_ != nullptr && !scope_.stateless[trigger]) changes_->triggers.insert(trigger);
    event(target);
    target.timer() == never ? void(timers_.erase(trigger))
                            : void(timers_[trigger] = target.timer());
    if (had_finished || !target.has_finished()) return false;
    find_finished_buckets();
    return true;
  }
  /// Null if it has had no event.
  [[nodiscard]] const TriggerHost* find(TriggerIndex trigger) const;

  [[nodiscard]] Time next_timer() const;
  /// The triggers whose timers are due. Those of deleted triggers are dropped.
  std::vector<TriggerIndex> take_due();

  /// Whether all the bucket's triggers have finished.
  [[nodiscard]] bool is_finished(BucketIndex bucket) const {
    return std::ranges::count(finished_buckets_, bucket) > 0;
  }
  /// Whether the function sends only to buckets whose triggers have all finished.
  [[nodiscard]] bool is_needless(FunctionIndex function) const;
  /// The triggers that hold objects, and that nothing more can reach.
  [[nodiscard]] std::vector<TriggerIndex> choose_to_close(
      const RequestInvocations::Counts& unfinished, const PendingObjects& pending) const;
  [[nodiscard]] std::vector<TriggerIndex> waiting() const;
  /// Whether a trigger waits that a timer or a put can still fire.
  [[nodiscard]] bool can_still_fire() const;

  /// Takes an object from a bucket actor's proxy. Null if that does not hold it.
  ObjectPtr take_from_proxy(TriggerHost& proxy, ObjectId object) const;
  /// How many objects are with bucket actors whose firings can lead to a send to that bucket.
  [[nodiscard]] std::uint64_t count_held_for(BucketIndex bucket) const;
  /// Tells the bucket actors that hold the request's objects that no more will come.
  void close_actors(RequestId request);

  /// These two throw `Error` if a trigger cannot save its state.
  void save(Checkpoint& checkpoint) const;
  void save_changes(Checkpoint& delta);
  /// After `save` has filled that checkpoint.
  void note_changes_in(RequestChanges& changes, const Checkpoint& since);

  /// The waiting trigger that is most to blame if nothing more can come. Null if none waits.
  [[nodiscard]] const TriggerHost* find_stuck() const;
  /// What the first waiting trigger waits for. Empty if none waits.
  [[nodiscard]] std::string describe() const;
  void describe(RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

 private:
  [[nodiscard]] const Plan& plan() const { return *scope_.plan; }
  TriggerHost& host(TriggerIndex trigger);
  void find_finished_buckets();
  /// While an exception is handled.
  [[noreturn]] void fail_to_save(TriggerIndex trigger) const;
  [[nodiscard]] bool is_waiting(const TriggerHost& host) const {
    return !scope_.is_deleted(host.index()) && host.is_waiting();
  }

  RequestScope& scope_;
  std::map<TriggerIndex, TriggerHost> hosts_;
  std::vector<TriggerHost*> closable_;         ///< Those that hear `on_close`.
  std::map<TriggerIndex, Time> timers_;        ///< Of those that have one.
  std::vector<BucketIndex> finished_buckets_;  ///< All their triggers have finished.
  RequestChanges* changes_ = nullptr;
};

}  // namespace sakia::impl
