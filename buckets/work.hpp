// What passes between the engine, which knows requests, and the scheduler, which knows attempts.
#pragma once

#include <sakia/held_object.hpp>
#include <sakia/trigger.hpp>
#include "buckets/activity.hpp"
#include "buckets/checkpoint.hpp"
#include "buckets/collections/replica_messages.hpp"
#include "buckets/controls.hpp"
#include "buckets/outcome.hpp"
#include "buckets/store/object.hpp"
#include "core/ids.hpp"
#include "core/plan.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace sakia::impl {

struct RequestInfo {
  RequestId id;
  Params params;
  /// 0, or else the number of the one invocation that this node runs for another's engine.
  std::uint64_t remote_task = 0;
  Repeats repeats = Repeats::freely;
  Parent parent{};
};

/// Names an invocation, and those that an executor chains to it.
struct InvocationKey {
  RequestId request;
  std::uint64_t serial = 0;
  std::uint64_t remote_task = 0;

  friend bool operator==(const InvocationKey&, const InvocationKey&) = default;
  friend auto operator<=>(const InvocationKey& a, const InvocationKey& b) {
    return std::tie(a.remote_task, a.request, a.serial) <=>
           std::tie(b.remote_task, b.request, b.serial);
  }
};

struct Invocation {
  std::shared_ptr<const RequestInfo> request;
  std::uint64_t serial = 0;
  std::uint64_t hop = 0;  ///< How many came before it in its inline chain.
  FunctionIndex function = 0;
  std::uint32_t hop_budget = 0;  ///< How many more may be chained to it.
  std::vector<ObjectPtr> inputs;
  // These two are set if it has left a node's scheduler between two attempts.
  std::uint32_t attempts = 0;
  bool is_suspect = false;  ///< Of having crashed an executor that it shared.
  // These two are for a writer of a strong collection.
  bool needs_draft = false;  ///< A replica lags, so it would run in vain on another node.
  Time swept_until{};        ///< Its leader has erased the rows that had expired by then.

  [[nodiscard]] InvocationKey key() const { return {request->id, serial, request->remote_task}; }
  [[nodiscard]] Repeats repeats() const {
    return serial == 1 && hop == 0 ? request->repeats : Repeats::freely;
  }
};

using InvocationPtr = std::shared_ptr<const Invocation>;

/// All that an attempt did, in the order of its calls.
struct Commit {
  struct Send {
    BucketIndex bucket = 0;
    std::shared_ptr<StoredObject> object;
    bool persist = false;
    Duration delay{};  ///< Until it arrives.
  };
  struct Reply {
    ObjectPtr object;
  };
  struct Expect {
    BucketIndex bucket = 0;
    std::shared_ptr<const Expectation> expectation;
  };

  std::vector<std::variant<Send, Reply, Expect>> calls;
  std::shared_ptr<ReadWriteSet> read_write_set{};  ///< Only of a function with collections.
  std::vector<ChildCall> children{};
};

/// An object that a bucket actor holds.
struct HeldId {
  RequestId request;
  ObjectId object{};
};

/// One call of a `BucketPort`.
struct ActorDecision {
  enum class Kind { fire, drop, emit, reject };

  Kind kind = Kind::fire;
  std::vector<HeldId> objects;
  std::vector<NewObject> emitted{};
  std::string cause{};
};

/// What the engine hears.
namespace event {

/// Starts a request, or goes on with one.
struct StartRequest {
  CheckpointPtr checkpoint;
  /// Until then, an attempt of its last run may still be alive. The default for a new request.
  Time side_effects_from{};
};
struct Cancel {
  RequestId request;
};
struct Drain {
  std::optional<Duration> timeout;
};
/// An attempt has started; only for functions with watchers or a `rate`.
struct Started {
  InvocationKey key;
  FunctionIndex function = 0;
};
/// An attempt of a function with a `rate` waits for `order::MayStart`. The scheduler of the
/// request's node answers it, so it does not reach the engine.
struct WantsStart {
  InvocationKey key;
  FunctionIndex function = 0;
  bool is_retry = false;
};
/// An invocation of a function with a `rate` was cut off on another node, which may have used its
/// permit. It does not reach the engine either.
struct PermitLost {
  InvocationKey key;
};
/// Answers `order::JoinGroup`, once all before it have left.
struct GroupAcquired {
  InvocationKey key;
};
/// An invocation committed and the executor chained others to it; the last of them is running.
struct Continued {
  FunctionIndex from = 0;
  InvocationPtr to;
  std::uint64_t hops = 0;
};
/// At most one of this and `GaveUp` comes for an invocation.
struct Committed {
  InvocationKey key;
  FunctionIndex function = 0;
  Commit commit;
};
struct GaveUp {
  InvocationPtr invocation;
  std::string error;
};
/// Answers one `Persist`, with its request.
struct Persisted {
  RequestId request;
  std::string error;
};
/// A child request has ended. If it is on its own, it has started, or cannot.
struct ChildResult {
  RequestId request;  ///< The parent.
  std::uint64_t number = 0;
  RequestId child{};    ///< The default if it never started.
  std::string error{};  ///< Empty unless it has failed.
  ObjectPtr result{};   ///< Of one that is awaited. Its bytes are in the parent's store.
};
/// What a bucket actor has done. It takes effect whole.
struct Decided {
  TriggerIndex trigger = 0;
  std::uint64_t epoch = 0;  ///< In which the actor was started.
  std::vector<ActorDecision> decisions;
  std::shared_ptr<std::string> state{};  ///< Null if it is unchanged.
  bool has_drained = false;
};
/// A bucket actor has been started again, and needs what it held.
struct ActorRestarted {
  TriggerIndex trigger = 0;
  std::string cause;
  std::optional<HeldId> culprit;  ///< The object that it was handling.
};

// The rest come only on a server. Whoever asked reads an `answer` once its last owner has let go.

/// Answers the last `news::CommitBatch`.
struct Stored {};
struct Control {
  std::shared_ptr<const Controls> controls;
};
struct PutInto {
  std::shared_ptr<const Put> put;
  std::shared_ptr<PutResult> answer;
};
/// Rows from outside, with no stamps.
struct Import {
  CollectionIndex collection = 0;
  std::shared_ptr<const std::vector<Row>> rows;
  std::shared_ptr<PutResult> answer;
};
/// A drain that cancels nothing, and gives up at its timeout.
struct Flush {
  Duration timeout{};
  std::shared_ptr<bool> answer;
};
/// The cross-request trigger is this engine's from now on.
struct Adopt {
  TriggerIndex trigger = 0;
  std::shared_ptr<const Stream> stream;  ///< Null if it is new.
  Time hold = never;                     ///< As in `Hold`.
};
/// For a trigger that it has adopted: requests that this engine cannot see may still send to it,
/// and the oldest began at `from`. `never` lifts the hold.
struct Hold {
  TriggerIndex trigger = 0;
  Time from = never;

  friend bool operator==(const Hold&, const Hold&) = default;
};
/// The engine is to give up the trigger. Its next commit batch has the image.
struct Yield {
  TriggerIndex trigger = 0;
};
/// An outbox entry for a trigger that it has adopted.
struct Deliver {
  TriggerIndex trigger = 0;
  OutboxEntryId id;
  OutboxEntry outbox_entry;
};
/// For the scheduler: have so many executors ready. The answer is empty, or says why they are not.
struct Warm {
  std::size_t executors = 0;
  std::shared_ptr<std::string> answer;
};
/// The scheduler gets these two as orders, and adds its part.
struct InspectRequest {
  RequestId request;
  std::shared_ptr<RequestActivity> answer;
};
struct InspectApp {
  std::shared_ptr<AppActivity> answer;
};

}  // namespace event

using Event =
    std::variant<event::Cancel, event::Drain, event::Started, event::Continued, event::Committed,
                 event::GaveUp, event::Persisted, event::Decided, event::ActorRestarted,
                 event::StartRequest, event::Stored, event::Control, event::PutInto, event::Flush,
                 event::Adopt, event::Yield, event::Deliver, event::Warm, event::InspectRequest,
                 event::InspectApp, event::Import, event::Hold, event::ReplicasAttached,
                 event::ReplicaChanged, event::Lead, event::Recall, event::Watch, event::WantsStart,
                 event::PermitLost, event::GroupAcquired, event::ChildResult>;

/// What the engine asks of the scheduler.
namespace order {

struct Run {
  InvocationPtr invocation;
  Time not_before{};
};
/// Another attempt, beside the running one.
struct Rerun {
  InvocationKey key;
};
/// The request's invocations no longer matter: all of them, or those of one function.
struct Cancel {
  RequestId request;
  std::optional<FunctionIndex> function;
  std::uint64_t remote_task = 0;
};

/// An invocation of a `serial` function takes its place in line. Its `Run` follows in its turn.
struct JoinGroup {
  InvocationPtr invocation;
  Time fired_at;
  Time not_before;  ///< Until then, its group must start nothing.
};
struct LeaveGroup {
  InvocationKey key;
  bool may_still_run = false;  ///< It was cancelled in its turn.
  bool is_unsaved = false;     ///< A restart would bring it back, until `GroupEndsStored`.
};
/// The oldest `count` of the engine's unsaved `LeaveGroup`s are stored.
struct GroupEndsStored {
  std::size_t count = 0;
};
/// Answers `event::WantsStart`.
struct MayStart {
  InvocationKey key;
};

struct Restrict {
  bool is_paused = false;
  bool forbids_hops = false;  ///< Inline chaining would pass a paused or deleted trigger.
  bool is_standby = false;
};

}  // namespace order

using Order =
    std::variant<order::Run, order::Rerun, order::Cancel, order::Restrict, event::Warm,
                 event::InspectRequest, event::InspectApp, event::ReplicaChanged, order::Draft,
                 order::JoinGroup, order::LeaveGroup, order::GroupEndsStored, order::MayStart>;

/// What the engine tells the coordinator, besides `Ended`.
namespace news {

/// A trigger has started a request of its own. A server hears of it in a `CommitBatch`.
struct Fired {
  RequestId request;
};
/// Outside a server: start a child request. A server reads those from stored checkpoints.
struct Call {
  Parent parent;
  Duration timeout{};
  std::shared_ptr<const ChildCall> child;
};
/// Outside a server: objects for sinks. A server has them in a `CommitBatch`.
struct ForSinks {
  std::vector<SinkObjects> objects;
};
/// Answers every `event::Drain` so far.
struct Drained {
  std::size_t count = 0;
  /// Those of `event::Flush`, which must not be read before the last requests' ends are heard.
  std::vector<std::shared_ptr<bool>> answers{};
};

/// On a server: all that has lasting effect since the last commit batch, and the checkpoints that
/// go with it. The next one comes only after `event::Stored`.
struct CommitBatch {
  Changes changes;
  std::vector<TriggerIndex> yielded;
  /// The new outbox entries for triggers that the engine does not have.
  std::vector<OutboxEntryId> forwarded;
  std::vector<std::shared_ptr<PutResult>> puts;  ///< They are taken once it is stored.
  /// What its requests mean to the triggers that it does not have. Others have no hold.
  std::vector<event::Hold> holds{};
  std::vector<TriggerIndex> wanted{};  ///< Bucket actors whose state it waits for.
  std::uint64_t resumes = 0;           ///< How many `event::StartRequest` it has heard.
};
/// The engine threw while it worked on this request, or cannot have objects of it.
struct Culprit {
  RequestId request;
  bool has_lost_objects = false;
};

}  // namespace news

using News = std::variant<Ended, news::Fired, news::Drained, std::shared_ptr<news::CommitBatch>,
                          news::Culprit, news::Call, news::ForSinks>;

/// The `.persist` sends of one commit. With no request, it is a batch of writes to collections, and
/// has the sends of the commits that made those.
struct Persist {
  RequestId request;
  std::vector<Commit::Send> sends;
  std::vector<Edits> edits{};
  /// With `edits`: empty if they are stored. It is read once its last owner has let go.
  std::shared_ptr<std::string> error{};
};

/// For a bucket actor: an object, a signal, or else the word that a request has no more to send.
struct Handoff {
  enum class Signal { none, start, drain };

  TriggerIndex trigger = 0;
  RequestId request{};
  ObjectPtr object{};
  Signal signal = Signal::none;
};

/// For the log.
struct LogNote {
  std::string text;
  std::optional<RequestId> request{};
  std::string_view function{};  ///< The plan's.
};

/// What the engine wants done. Its owner empties these.
struct EngineOutbox {
  std::vector<Order> orders;
  std::vector<News> news;
  std::vector<ReplicaCall> replica_calls;  ///< For the coordinator, ahead of the news.
  std::vector<Persist> persists;
  std::vector<Persist>
      collection_writes;  ///< Outside a server: for the coordinator, after the calls.
  std::vector<Handoff> handoffs;
  std::vector<LogNote> warnings;
};

}  // namespace sakia::impl
