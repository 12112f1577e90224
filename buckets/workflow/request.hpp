#pragma once

#include "buckets/workflow/checkpoint_size.hpp"
#include "buckets/workflow/pending_objects.hpp"
#include "buckets/workflow/request_changes.hpp"
#include "buckets/workflow/request_children.hpp"
#include "buckets/workflow/request_invocations.hpp"
#include "buckets/workflow/request_scope.hpp"
#include "buckets/workflow/request_triggers.hpp"
#include "buckets/workflow/source_batch.hpp"

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// One request. It applies commits: sends go to its triggers, and firings become invocations. It
/// knows when it has succeeded or failed. After `error` is set, it must hear nothing more.
class Request {
 public:
  /// Of a checkpoint. The cheapest is a delta, unless the request is small or much of it has died.
  enum class Extent { whole, cheapest };

  /// Its invocations count in `shared_count` too, if that is set, under the same limit.
  Request(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count)
      : scope_{scope}, invocations_{scope, std::move(info), std::move(shared_count)} {}

  Time deadline = never;
  Duration timeout{};  ///< For messages.

  /// Starts it from a checkpoint, new or stored.
  void restore(const Checkpoint& checkpoint, Time side_effects_from);
  void invoke(FunctionIndex function, std::vector<ObjectPtr> inputs,
              std::optional<TriggerIndex> fired_by);
  /// Sends a copy of another bucket's or invocation's object, which shares its bytes.
  void pass_on(BucketIndex bucket, const ObjectRef& ref, const Payload& payload);
  void on(const event::Started& started);
  void on(const event::Continued& continued);
  void on(event::Committed& committed);
  void on(const event::GaveUp& gave_up);
  void on(const event::Persisted& persisted);
  void on(const event::ChildResult& result);
  void ring_timers();
  /// Takes an object from a bucket actor. Null if the actor does not hold it.
  ObjectPtr take_from(TriggerIndex actor, ObjectId object);
  /// Keeps the first error. It may come in the middle of a commit.
  void fail(std::string error);

  /// After any of the above: closes the triggers that nothing more can reach. Returns true if the
  /// request has ended.
  bool settle();
  /// As it ends: has the bucket actors drop its objects, and the scheduler its invocations.
  void abandon_work();
  std::vector<ObjectPtr> take_replies();

  [[nodiscard]] const std::string& error() const { return error_; }
  [[nodiscard]] Time next_timer() const {
    return std::min(pending_.next_timer(), triggers_.next_timer());
  }
  [[nodiscard]] bool has_unfinished(FunctionIndex function) const {
    return invocations_.unfinished().contains(function);
  }
  [[nodiscard]] bool is_batch() const { return batch_ != nullptr; }
  /// Whether it is a source's batch in which every record fails.
  [[nodiscard]] bool is_stalled() const { return batch_ && batch_->is_stalled(); }
  /// Its invocations, and its objects in bucket actors, that can lead to a send to that bucket.
  /// What waits for a put or a timer is not among them.
  [[nodiscard]] std::uint64_t count_senders(BucketIndex bucket) const;
  /// Whether anything in it can lead to a send to that bucket, however long that waits.
  [[nodiscard]] bool can_send_to(BucketIndex bucket) const;
  [[nodiscard]] bool has_unfinished() const { return !invocations_.unfinished().empty(); }
  /// Whether an invocation that has not finished can lead to a send to that bucket.
  [[nodiscard]] bool has_unfinished_for(BucketIndex bucket) const;
  /// For `Context::get`.
  [[nodiscard]] ObjectPtr find(BucketIndex bucket, const std::string& key) const;
  /// What holds its objects for a bucket actor. Null unless it has sent any.
  [[nodiscard]] const TriggerHost* actor_proxy(TriggerIndex actor) const {
    return triggers_.find(actor);
  }
  /// What it is busy with, such as `function "map" had not finished`.
  [[nodiscard]] std::string describe_activity() const;

  // On a server.

  /// Returns false if it has taken too many.
  bool put(const Put& put);
  [[nodiscard]] std::vector<std::string> put_keys() const {
    return {put_keys_.begin(), put_keys_.end()};
  }
  [[nodiscard]] std::vector<DetachedCall> unstarted_children() const {
    return children_.unstarted(invocations_.info());
  }
  /// No function of it starts before its first checkpoint is stored.
  void start_when_stored() { invocations_.hold_until_stored(); }
  /// It has done what must not be done again.
  void note_effect() { has_unsaved_effect_ = needs_checkpoint_ = true; }
  [[nodiscard]] bool needs_checkpoint() const {
    return needs_checkpoint_ || invocations_.needs_checkpoint() ||
           (batch_ && batch_->needs_checkpoint());
  }
  [[nodiscard]] bool has_unsaved_effect() const { return has_unsaved_effect_; }
  [[nodiscard]] bool is_in_group() const { return invocations_.has_serial(); }
  [[nodiscard]] bool is_working() const {
    return invocations_.is_working() || children_.is_working();
  }
  [[nodiscard]] bool has_scheduled_invocations() const { return invocations_.is_working(); }
  /// None if it has failed in the middle of a commit, or fails now.
  std::optional<Checkpoint> take_checkpoint(Extent extent);
  /// The last checkpoint is stored.
  void on_stored() { invocations_.on_stored(); }
  /// After a change of `RequestScope::switches`.
  void on_switches();

  void describe(RequestActivity& activity) const;
  void describe(AppActivity& activity) const;

 private:
  /// What it takes to make deltas.
  struct Deltas {
    RequestChanges changes;
    CheckpointSize size;
  };

  [[nodiscard]] const Plan& plan() const { return *scope_.plan; }
  [[nodiscard]] RequestId id() const { return invocations_.info().id; }
  [[nodiscard]] std::string describe_function(FunctionIndex function) const;
  /// Runs `event(host)` and carries out what the trigger did. An exception fails the request.
  template <class Event>
  void with_trigger(TriggerIndex trigger, Event event);
  /// Tells each trigger that watches the function. Returns whether any bears the source's failure.
  bool tell_watchers(FunctionIndex function, std::uint64_t serial, TriggerEvent::Kind kind);

  [[nodiscard]] std::string describe_invocation_limit() const;
  void spend(std::uint64_t invocations, FunctionIndex last);
  /// Counts an invocation as finished. Returns false if it has been cancelled.
  bool finish(FunctionIndex function);
  /// After `finish`: lets the next in a serial function's group start, once that is safe.
  void leave_group(InvocationKey key, FunctionIndex function, bool has_written);
  /// These three are for a source's batch. The first returns whether that deals with the failure.
  bool split(const event::GaveUp& gave_up);
  void note_success(FunctionIndex function, std::uint64_t serial);
  void continue_batch();
  /// Why the commit cannot be taken, if it delays an object past the deadline.
  [[nodiscard]] std::string refuse_delays(const Commit& commit) const;
  /// The same, if it starts too many children, or one too deep in the tree.
  [[nodiscard]] std::string refuse_children(const Commit& commit) const;
  void start_children(FunctionIndex caller, std::vector<ChildCall> calls);
  void on_send(Commit::Send& sent, Persist& persist);
  void expect(const Commit::Expect& expect);
  /// `object` has the newest ID.
  void deliver(BucketIndex bucket, const ObjectPtr& object);
  void deliver_delayed();
  /// Only triggers with a watermark hear of it.
  void advance(BucketIndex bucket, const ObjectPtr& object);
  void give(TriggerIndex trigger, const ObjectPtr& object);
  void keep(BucketIndex bucket, const ObjectPtr& object);
  /// Returns whether any trigger closed.
  bool close_triggers();
  /// Why it cannot succeed. Empty if nothing waits.
  [[nodiscard]] std::string describe_dead_end() const;
  [[nodiscard]] Checkpoint begin_checkpoint() const;
  /// These two throw `Error` if a trigger cannot save its state.
  Checkpoint save_whole();
  Checkpoint save_changes();
  /// Its next checkpoint is to be a delta of that whole one.
  void begin_deltas(const Checkpoint& whole);
  /// Empties the notes, after a checkpoint.
  void begin_changes(std::uint64_t next_number);
  void restore_parts(const Checkpoint& checkpoint);
  void restore(TriggerIndex trigger, const TriggerImage& image);
  void restore(const Checkpoint::Late& late);

  RequestScope& scope_;
  RequestInvocations invocations_;
  RequestTriggers triggers_{scope_};
  PendingObjects pending_{scope_};
  RequestChildren children_{scope_, pending_};
  std::unique_ptr<SourceBatch> batch_;  ///< Null unless a source has started it with records.
  std::map<std::pair<BucketIndex, std::string>, ObjectPtr> kept_;  ///< In buckets with no trigger.
  std::vector<ObjectPtr> replies_;
  std::size_t unwritten_persists_ = 0;
  std::string tolerated_error_;
  std::string error_;

  // On a server.
  std::set<std::string> put_keys_;
  std::unique_ptr<Deltas> deltas_;  ///< Null while its checkpoints are small and few.
  std::uint32_t whole_checkpoints_ = 0;
  bool needs_checkpoint_ = false;
  bool has_unsaved_effect_ = false;
  bool has_unsaved_work_ = false;
  bool is_torn_ = false;  ///< It failed in the middle of a commit.
};

}  // namespace sakia::impl
