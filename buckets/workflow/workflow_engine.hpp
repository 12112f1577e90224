#pragma once

#include "buckets/work.hpp"
#include "buckets/workflow/request.hpp"
#include "buckets/workflow/shared_triggers.hpp"
#include "buckets/workflow/trigger_inputs.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"
#include "core/recycled.hpp"

#include <map>
#include <memory>
#include <set>
#include <string>

namespace sakia::impl {

/// An app's buckets: all its requests, and the triggers across them. It decides what fires and
/// when a request has ended. Events and a time go in, and `out()` fills; it has no clock or thread.
class WorkflowEngine {
 public:
  /// `origin` goes into the IDs of the requests that its triggers start. An app with collections
  /// needs `access`. While `most_firings` are active, objects wait in front of the triggers.
  WorkflowEngine(std::shared_ptr<const Plan> plan, std::shared_ptr<AppStore> store,
                 std::uint64_t origin, Host host = Host::embedded,
                 std::shared_ptr<CollectionAccess> access = {},
                 std::size_t most_firings = limits::active_firings);

  /// Rings the timers that are due. Call it before the events of that time.
  void advance(Time now);
  /// How far the system clock has been set ahead of that time.
  void set_clock_lag(Duration lag) { scope_.clock_lag = lag; }
  void apply(Event event);
  /// After any number of those: makes a `news::CommitBatch`, if one is due.
  void commit_batch();

  EngineOutbox& out() { return scope_.out; }
  /// As of the last `commit_batch`.
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] bool has_requests() const { return !requests_.empty(); }
  [[nodiscard]] std::size_t request_count() const { return requests_.size(); }

  /// In its cross-request triggers, and in front of them.
  [[nodiscard]] std::size_t held_objects() const { return shared_.held_count() + inputs_.size(); }

  /// For `Context::get`.
  [[nodiscard]] ObjectPtr find(RequestId request, BucketIndex bucket, const std::string& key) const;
  /// For `Context::load` on a server: null unless the latest is not on disk yet.
  ObjectPtr find_persisted(std::string_view bucket, const std::string& key);
  /// After an exception: the request that it was working on.
  [[nodiscard]] std::optional<RequestId> busy_with() const { return busy_with_; }

 private:
  struct Entry {
    Entry(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count)
        : id{info.id}, request{scope, std::move(info), std::move(shared_count)} {}

    RequestId id;
    Request request;
    TriggerInputs::Sender sender;
    bool is_firing = false;
    Time alarm = never;  ///< Its place in `alarms_`.

    // On a server.
    CheckpointPtr last;
    Time rests_until;  ///< While it works, it asks for no checkpoint before this.
    std::string fired_by;
    bool is_new = false;      ///< A firing that no commit batch has had.
    bool is_listed = false;   ///< In `unsaved_`.
    bool is_storing = false;  ///< In `storing_`.
  };

  struct Drain {
    std::size_t callers = 0;
    Time deadline = never;
    bool has_closed = false;  ///< A trigger.
    std::shared_ptr<std::uint64_t> invocation_count = std::make_shared<std::uint64_t>(0);
    std::multimap<Time, std::shared_ptr<bool>> flushes;  ///< By deadline.
  };

  /// A bucket actor's failures since it last consumed an object, and those of each object.
  struct Crashes {
    int in_a_row = 0;
    std::map<ObjectId, int> by_culprit;

    void forget(ObjectId consumed) {
      in_a_row = 0;
      by_culprit.erase(consumed);
    }
  };

  void on(event::Cancel& cancel);
  void on(event::Drain& drain);
  void on(event::Decided& decided);
  void on(event::ActorRestarted& restarted);
  void on(event::Resume& resume);
  void on(event::Stored& stored);
  void on(event::Control& control);
  void on(event::PutInto& into);
  void on(event::Import& rows) { scope_.validator->import(std::move(rows)); }
  void on(event::Persisted& persisted);
  void on(event::Flush& flush);
  void on(event::Adopt& adopt);
  void on(event::Hold& hold) { inputs_.hold_outside(hold.trigger, hold.from); }
  void on(event::Yield& yield);
  void on(event::Deliver& deliver);
  void on(event::InspectRequest& inspect);
  void on(event::InspectApp& inspect);
  void on(event::Warm& warm) { scope_.out.orders.emplace_back(std::move(warm)); }
  /// The events of one request.
  template <class RequestEvent>
  void on(RequestEvent& event);

  Entry* find(RequestId request);
  Entry& open(RequestInfo info, std::shared_ptr<std::uint64_t> shared_count);
  Entry& open_firing(Params params);
  void count_as_firing(Entry& entry);
  /// A request that has failed from the start, and keeps those objects for a retry.
  void fail_firing(std::string error, std::optional<Checkpoint::Late> late);
  void fire(TriggerIndex trigger, std::vector<ObjectPtr> inputs, Params params);
  /// After a request has heard an event. It may end, and `entry` with it.
  void settle(Entry& entry);
  void pass_cross_request_object(Entry& entry, CrossRequestObject cross_request_object);
  void time_out(Entry& entry);
  void end(Entry& entry, Outcome::State state, std::string error);
  void end_on_server(Entry& entry, Outcome outcome);
  void set_alarm(Entry& entry, Time time);
  /// Does all that follows for the cross-request triggers.
  void settle_shared();
  bool take_shared_outbox();
  [[nodiscard]] bool is_full() const;
  /// Once in a turn is enough, since its time stands still.
  void note_backlog();
  void give_waiting();
  /// Outside a server: tells of a request's end, unless its caller is to be held up.
  void report(Outcome outcome, bool is_firing);
  bool drain_step();
  /// Outside a server: has the validator's edits stored, and hears how that went.
  void persist_edits();
  void on_edits_persisted(const std::string& error);

  OutboxEntryId make_outbox_entry(const Entry& from, const CrossRequestObject& cross_request_object,
                                  Time rank);
  /// What its requests mean to the triggers that keep an order, and that it does not have.
  [[nodiscard]] std::vector<event::Hold> holds_for_others() const;
  /// Null if the request has failed in the middle of a commit, or fails now.
  static CheckpointPtr take_checkpoint(Entry& entry);
  [[nodiscard]] bool has_unsaved() const;
  [[nodiscard]] bool is_resting(const Entry& entry) const;
  /// `never` if it is due now.
  [[nodiscard]] Time put_off_commit_batch_until() const;
  void add_to_commit_batch(Entry& entry);

  RequestScope scope_;
  SharedTriggers shared_{scope_};
  RequestId last_firing_;
  std::size_t most_firings_;
  std::size_t firing_count_ = 0;  ///< Of the active ones.
  RecycledHashMap<RequestId, Entry, RequestIdHash> requests_;
  std::set<std::pair<Time, RequestId>> alarms_;
  TriggerInputs inputs_{*scope_.plan};
  std::optional<Drain> drain_;
  std::map<TriggerIndex, Crashes> crashes_;
  std::optional<RequestId> busy_with_;
  std::vector<Outcome> tied_outcomes_;  ///< They wait for edits to be stored.
  std::vector<Outcome> held_outcomes_;  ///< They wait until fewer objects do.

  // On a server.
  bool is_paused_ = false;
  std::uint64_t resume_count_ = 0;
  bool owes_commit_batch_ =
      false;  ///< The checkpoint coordinator holds a trigger until it gets one.
  std::vector<event::Hold> told_holds_;  ///< In the last commit batch.
  news::CommitBatch next_commit_batch_;
  std::vector<RequestId> unsaved_;  ///< They need a checkpoint, unless they have ended.
  std::map<OutboxEntryId, OutboxEntry> new_outbox_entries_;
  std::uint64_t last_outbox_entry_ = 0;
  bool is_storing_ = false;  ///< The last commit batch; it has the next two.
  std::vector<RequestId> storing_;
  RequestScope::Persisted storing_persisted_;
  Time commit_batch_at_ = never;  ///< Set while one is put off.
  /// A function has loaded an object of the next commit batch, or of the last, so ends must follow
  /// that one.
  bool has_shown_next_ = false;
  bool has_shown_storing_ = false;
};

}  // namespace sakia::impl
