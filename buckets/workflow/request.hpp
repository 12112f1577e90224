#pragma once

#include "buckets/work.hpp"
#include "buckets/workflow/delay_queue.hpp"
#include "buckets/workflow/request_scope.hpp"
#include "buckets/workflow/trigger_host.hpp"
#include "core/clock.hpp"
#include "core/recycled.hpp"

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// One request: its unfinished invocations, its triggers and its buckets. It applies commits and
/// knows when it has succeeded or failed. After `error` is set, it must hear nothing more.
class Request {
 public:
  /// Its invocations count in `shared_count` too, if that is set, under the same limit.
  Request(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count);

  Time deadline = never;
  Duration timeout{};  ///< For messages.

  /// Its first invocation, from outside.
  void begin(FunctionIndex entry, std::vector<ObjectPtr> inputs);
  void invoke(FunctionIndex function, std::vector<ObjectPtr> inputs,
              std::optional<TriggerIndex> fired_by);
  /// Sends a copy of another bucket's or invocation's object, which shares its bytes.
  void pass_on(BucketIndex bucket, const ObjectRef& ref, const Payload& payload);
  void on(const event::Started& started);
  void on(const event::Continued& continued);
  void on(event::Committed& committed);
  void on(const event::GaveUp& gave_up);
  void on(const event::Persisted& persisted);
  void ring_timers();
  /// Keeps the first error. It may come in the middle of a commit.
  void fail(std::string error);

  /// After any of the above: closes what nothing more can reach. Returns true if it has ended.
  bool settle();

  [[nodiscard]] const std::string& error() const { return error_; }
  [[nodiscard]] bool has_unfinished() const { return !unfinished_.empty(); }
  [[nodiscard]] bool has_unfinished(FunctionIndex function) const {
    return unfinished_.contains(function);
  }
  /// Its invocations, and the bucket actors with its objects, that can lead to a send there. What
  /// waits for a put or a timer is not among them.
  [[nodiscard]] std::uint64_t count_senders(BucketIndex bucket) const;
  [[nodiscard]] Time next_timer() const;
  /// What it is busy with, such as `function "map" had not finished`.
  [[nodiscard]] std::string describe_activity() const;
  std::vector<ObjectPtr> take_replies();
  [[nodiscard]] std::vector<std::string> put_keys() const {
    return {put_keys_.begin(), put_keys_.end()};
  }

  /// For `Context::get`.
  [[nodiscard]] ObjectPtr find(BucketIndex bucket, const std::string& key) const;

  /// What holds its objects for a bucket actor, if it has sent any.
  [[nodiscard]] const TriggerHost* actor_proxy(TriggerIndex actor) const;
  /// As it ends: tells the bucket actors that hold its objects, so that they let go of them.
  void close_actors();
  /// Null if the actor does not hold it.
  ObjectPtr take_from(TriggerIndex actor, ObjectId object);

  // On a server.

  /// In place of `begin`.
  void restore(const Checkpoint& checkpoint, Time side_effects_from);
  /// Returns false if it has taken too many.
  bool put(const Put& put);
  /// No function of it starts before its first checkpoint is stored.
  void start_when_stored() { starts_when_stored_ = needs_checkpoint_ = true; }
  /// It has done what must not be done again.
  void note_effect() { is_tied_to_commit_batch_ = has_unsaved_effect_ = needs_checkpoint_ = true; }
  [[nodiscard]] bool needs_checkpoint() const { return needs_checkpoint_; }
  [[nodiscard]] bool has_unsaved_effect() const { return has_unsaved_effect_; }
  /// The next commit batch has an effect of it, and so must have its checkpoint.
  [[nodiscard]] bool is_tied_to_commit_batch() const { return is_tied_to_commit_batch_; }
  /// The scheduler has an invocation of it.
  [[nodiscard]] bool is_working() const { return released_ > 0; }
  /// Without its deadline. None if it has failed in the middle of a commit, or fails now.
  std::optional<Checkpoint> take_checkpoint();
  /// The last checkpoint is stored.
  void on_stored();
  /// After a change of `RequestScope::switches`.
  void on_switches();

  void describe(RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

 private:
  /// An unfinished invocation, as a server knows it.
  struct Call {
    /// What it waits for, before it goes to the scheduler.
    enum class Gate { none, checkpoint, disk, paused_trigger };

    InvocationPtr invocation;
    std::optional<TriggerIndex> fired_by;
    Gate gate = Gate::none;
  };

  [[nodiscard]] const Plan& plan() const { return *scope_.plan; }
  TriggerHost& host(TriggerIndex trigger);
  /// Runs `event(host)` and carries out what the trigger did. An exception fails the request.
  template <class Event>
  void with_trigger(TriggerIndex trigger, Event event);

  void launch(Invocation invocation, std::optional<TriggerIndex> fired_by);
  void release(Call& call);
  /// Why the commit cannot be taken, if it delays an object past the deadline.
  [[nodiscard]] std::string refuse_delays(const Commit& commit) const;
  void on_send(Commit::Send& sent, Persist& persist);
  /// `object` has the newest ID.
  void deliver(BucketIndex bucket, const ObjectPtr& object);
  void give(TriggerIndex trigger, const ObjectPtr& object);
  void deliver_delayed();
  void expect(const Commit::Expect& expect);
  /// Counts an invocation as finished. Returns false if it no longer matters.
  bool finish(FunctionIndex function);
  void tell_finished(InvocationKey key, FunctionIndex function);
  /// Tells its watchers that it has failed. Returns whether any can go on without it.
  bool is_tolerated(const Invocation& failed);
  void spend(std::uint64_t invocations, FunctionIndex last);
  void cancel_needless_producers();
  [[nodiscard]] bool is_needless(FunctionIndex function) const;
  /// Returns whether any trigger closed.
  bool close_triggers();
  /// It awaits no bucket whose triggers are all deleted.
  void drop_unwatched_waits();
  /// Those that a delayed object or the first put is yet to reach.
  [[nodiscard]] std::vector<BucketIndex> pending_buckets() const;
  [[nodiscard]] bool is_waiting(const TriggerHost& host) const;
  /// With nothing left to run: whether a timer or an outsider can still bring something.
  [[nodiscard]] bool has_hope() const;
  /// Why it cannot succeed; empty if nothing waits.
  [[nodiscard]] std::string describe_dead_end() const;
  void restore_parts(const Checkpoint& checkpoint);
  void restore(TriggerIndex trigger, const TriggerImage& image);
  void restore(const Checkpoint::Late& late);

  RequestScope& scope_;
  std::shared_ptr<const RequestInfo> info_;
  std::shared_ptr<std::uint64_t> shared_count_;
  std::uint64_t invocation_count_ = 0;
  std::uint64_t last_serial_ = 0;
  RecycledMap<FunctionIndex, std::uint64_t> unfinished_;  ///< No count is 0.
  std::size_t unwritten_persists_ = 0;
  std::map<TriggerIndex, TriggerHost> triggers_;  ///< Made on their first event.
  std::vector<TriggerHost*> closable_;            ///< Those that hear `on_close`.
  std::map<TriggerIndex, Time> timers_;           ///< Of those that have one.
  std::vector<BucketIndex> finished_buckets_;     ///< All their triggers need no more.
  std::map<std::pair<BucketIndex, std::string>, ObjectPtr> kept_;
  std::vector<ObjectPtr> replies_;
  std::string tolerated_error_;
  std::string error_;
  DelayQueue delayed_;
  std::vector<BucketIndex> awaited_;

  // On a server.
  std::map<std::uint64_t, Call> calls_;  ///< By serial.
  std::size_t released_ = 0;             ///< Those of them with no gate.
  std::set<std::string> put_keys_;
  Time side_effects_from_;
  bool starts_when_stored_ = false;
  bool needs_checkpoint_ = false;
  bool has_unsaved_effect_ = false;
  bool is_tied_to_commit_batch_ = false;
  bool has_unsaved_work_ = false;
  bool is_torn_ = false;  ///< It failed in the middle of a commit.
};

template <class Event>
void Request::with_trigger(TriggerIndex trigger, Event event) {
  if (!error_.empty()) return;
  try {
    TriggerHost& target = host(trigger);
    const bool had_finished = target.has_finished();
    event(target);
    if (target.timer() != never)
      timers_[trigger] = target.timer();
    else
      timers_.erase(trigger);
    if (target.has_finished() && !had_finished) cancel_needless_producers();
  } catch (const std::exception& error) {
    fail(describe_trigger(plan(), trigger) + " failed: " + error.what());
  }
  TriggerEffects& effects = scope_.effects;
  for (auto& firing : effects.firings)
    invoke(plan().triggers[trigger].run, std::move(firing.inputs), trigger);
  for (const SourceId source : effects.reruns) {
    scope_.out.orders.emplace_back(order::Rerun{{info_->id, static_cast<std::uint64_t>(source)}});
  }
  effects.firings.clear();
  effects.diverted.clear();
  effects.reruns.clear();
}

}  // namespace sakia::impl
