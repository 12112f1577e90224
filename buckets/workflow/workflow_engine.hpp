#pragma once

#include "buckets/work.hpp"
#include "buckets/workflow/active_requests.hpp"
#include "buckets/workflow/backpressure.hpp"
#include "buckets/workflow/bucket_actor_recovery.hpp"
#include "buckets/workflow/bucket_actors.hpp"
#include "buckets/workflow/commit_batch_builder.hpp"
#include "buckets/workflow/drain.hpp"
#include "buckets/workflow/embedded_writer.hpp"
#include "buckets/workflow/shared_triggers.hpp"
#include "buckets/workflow/sink_commit_order.hpp"
#include "buckets/workflow/source_commit_order.hpp"
#include "buckets/workflow/trigger_inputs.hpp"
#include "buckets/workflow/watermark_flow.hpp"
#include "core/limits.hpp"

#include <memory>
#include <optional>
#include <set>
#include <string>

namespace sakia::impl {

/// The decisions of an app's buckets: what fires, and when a request has ended. It takes each event
/// to its request, takes objects from requests to cross-request triggers, and starts a request for
/// each firing of those. Events and a time go in, and `out()` fills; it has no clock or thread.
class WorkflowEngine {
 public:
  /// `origin` goes into the IDs of the requests that its triggers start. While `most_firings` of
  /// those are active, objects wait in front of the triggers.
  WorkflowEngine(std::shared_ptr<const Plan> plan, std::shared_ptr<AppStore> store,
                 std::uint64_t origin, Host host = Host::embedded,
                 std::size_t most_firings = limits::active_firings,
                 const CheckpointPolicy& checkpoint_policy = {});

  /// Rings the timers that are due. Call it before the events of that time.
  void advance(Time now);
  /// How far the system clock has been set ahead of that time.
  void set_clock_lag(Duration lag) { scope_.clock_lag = lag; }
  void apply(Event event);
  /// After any number of those: starts writers of collections, and sends what is due to be stored.
  void end_turn();

  EngineOutbox& out() { return scope_.out; }
  /// As of the last `end_turn`.
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] bool has_requests() const { return !requests_.empty(); }
  [[nodiscard]] std::size_t request_count() const { return requests_.size(); }
  /// In its cross-request triggers, and in front of them.
  [[nodiscard]] std::size_t held_objects() const { return shared_.held_count() + inputs_.size(); }
  /// The memory of the app's collections, if it has any.
  [[nodiscard]] const Arena* arena() const {
    return scope_.validator ? scope_.validator->arena() : nullptr;
  }

  [[nodiscard]] const BucketActors& bucket_actors() const { return actors_; }

  /// For `Context::get`.
  [[nodiscard]] ObjectPtr find(RequestId request, BucketIndex bucket, const std::string& key) const;
  /// For `Context::load` on a server: null unless the latest is not on disk yet.
  ObjectPtr find_persisted(std::string_view bucket, const std::string& key);
  /// After an exception: the request that it was working on.
  [[nodiscard]] std::optional<RequestId> busy_with() const { return busy_with_; }

 private:
  void on(event::StartRequest& resume);
  void on(event::Cancel& cancel);
  void on(event::Drain& drain);
  void on(event::Flush& flush);
  void on(event::Decided& decided);
  void on(event::ActorRestarted& restarted);
  void on(event::Persisted& persisted);
  void on(event::Stored& stored);
  void on(event::Control& control);
  void on(event::PutInto& into);
  void on(event::Adopt& adopt);
  void on(event::Hold& hold) { inputs_.hold_outside(hold.trigger, hold.from); }
  void on(event::Yield& yield);
  void on(event::Deliver& deliver);
  void on(event::InspectRequest& inspect);
  void on(event::InspectApp& inspect);
  void on(event::Warm& warm) { scope_.out.orders.emplace_back(std::move(warm)); }
  void on(event::GroupAcquired& turn);
  static void on(event::WantsStart& /*for_the_scheduler*/) {}
  static void on(event::PermitLost& /*for_the_scheduler*/) {}
  /// The rest are for one request, or for the validator.
  template <class Other>
  void on(Other& event);

  template <class Kind>
  void pass_to_request(Kind& event);

  /// Null if it has ended. The request is blamed for an exception from here on.
  ActiveRequest* select(RequestId request);
  ActiveRequest& open(RequestInfo info, std::shared_ptr<std::uint64_t> shared_count);
  /// After a request has heard an event. It may end, and `active` with it.
  void settle(ActiveRequest& active);
  void time_out(ActiveRequest& active);
  void cut_off_turns();
  /// Gives the request to the coordinator, for the version that has a bucket actor's state next,
  /// or for the current one if it is a stalled batch.
  void move_out(ActiveRequest& active);
  /// The same, with the firings that wait for it. It stays if their order would break.
  void move_with_group(ActiveRequest& active);
  /// Returns false if it has failed instead, and `active` is gone.
  bool report_moving(ActiveRequest& active);
  void remove(ActiveRequest& active);
  void fail(RequestId request, const std::string& error);
  void end(ActiveRequest& active, Outcome::State state, std::string error);

  /// Starts the actor again from its saved state, with the objects that it has not consumed.
  void roll_back(TriggerIndex actor);
  void carry_out(event::Decided& decided);
  /// Returns false if no decision of a bucket actor waits, or there is no room for it.
  bool carry_out_deferred();
  void carry_out(TriggerIndex actor, const ActorDecision& decision);
  /// Runs the actor's function on objects that came from, or stand for those of, these requests.
  void run_for(TriggerIndex actor, const std::set<RequestId>& owners,
               std::vector<ObjectPtr> inputs);
  void emit(TriggerIndex actor, const std::set<RequestId>& owners, const NewObject& made);

  ActiveRequest& open_firing(Params params, bool may_recur = true);
  void count_as_firing(ActiveRequest& active);
  void fire(TriggerIndex trigger, std::vector<ObjectPtr> inputs, Params params);
  /// Makes a request that has failed from the start, and keeps those objects for a retry.
  void fail_firing(std::string error, std::optional<Checkpoint::Late> late);
  /// The same for the records that sources' batches have given up. Returns false if there are none.
  bool set_records_aside();
  /// Applies a commit that has waited for older batches. Returns false if none is due.
  bool take_held_commit();

  /// For a request that starts or goes on, before it runs anything.
  void note_provenance(ActiveRequest& active, const Checkpoint& from);
  void pass_to_shared(ActiveRequest& from, CrossRequestObject sent);
  /// Has it wait in front of its trigger, in this engine or another.
  void enqueue(CrossRequestObject sent, Time position, Time rank);
  /// Does all that follows for the cross-request triggers.
  void settle_shared();
  void give_waiting();
  bool take_shared_outbox();
  bool drain_step();
  /// Once in a turn is enough, since its time stands still.
  void note_backlog() { shared_.note_backlog(inputs_, is_paused_, backpressure_.is_full()); }

  RequestScope scope_;
  RequestId last_firing_;
  SharedTriggers shared_{scope_};
  ActiveRequests requests_;
  TriggerInputs inputs_{*scope_.plan};
  Backpressure backpressure_;
  WatermarkFlow watermarks_{scope_, shared_, inputs_, backpressure_};
  BucketActorRecovery actor_recovery_;
  BucketActors actors_{scope_, requests_};
  std::optional<Drain> drain_;
  CommitBatchBuilder batches_{scope_, shared_, actors_, inputs_, last_firing_.origin};
  EmbeddedWriter embedded_writer_{scope_};
  SinkCommitOrder sink_order_{*scope_.plan, requests_};
  SourceCommitOrder commit_order_{*scope_.plan};
  std::optional<RequestId> busy_with_;
  bool is_paused_ = false;
  bool is_standby_ = false;
};

}  // namespace sakia::impl
