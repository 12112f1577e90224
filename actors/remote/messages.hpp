// The protocol between nodes. Each of these is a CAF message for the other node's `PeerActor`
// (mesh/peer_actor.hpp), and its `fields` are what CAF serialises.
//
// Every message but a `Note` is about one version of an app, and passes between two of three roles:
// the coordinator, the shard that owns a request, and a worker that runs its invocations. A change
// that an older node would misread needs a new `cluster_protocol`.
#pragma once

#include "actors/remote/peers.hpp"
#include "buckets/collections/notes.hpp"
#include "buckets/work.hpp"

#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

namespace sakia::impl {

/// A version, for as long as one coordinator has it loaded. Unique in the cluster.
enum class VersionId : std::uint64_t {};
/// One forwarded invocation, or one question. Its node never uses it again.
enum class RemoteTaskId : std::uint64_t {};

namespace message {

// From the coordinator to an owner shard.

/// Load this version. The answer is `Ready` or `CannotLoad`.
struct Open {
  CodeName code;
  VersionId replication{};  ///< If the app has collections: the `Envelope::version` of its notes.
  std::uint64_t birth = 0;  ///< As in `CollectionCatalog`.
  auto fields() { return std::tie(code, replication, birth); }
};
/// Unload the version.
struct Close {
  static auto fields() { return std::tie(); }
};
/// Drop the engine of that epoch, because the objects of its `News` could not be fetched.
struct Restart {
  std::uint64_t epoch = 0;
  std::string cause;
  auto fields() { return std::tie(epoch, cause); }
};

/// In a `Tell`: run a request from its checkpoint.
struct Resume {
  CheckpointPtr checkpoint;
  Duration side_effects_wait{};  ///< Not a time, since clocks differ.
  auto fields() { return std::tie(checkpoint, side_effects_wait); }
};
/// In a `Tell`: cancel a request.
struct Cancel {
  RequestId request;
  auto fields() { return std::tie(request); }
};
/// In a `Tell`: the last `CommitBatch` is stored.
struct Stored {
  static auto fields() { return std::tie(); }
};
/// In a `Tell`: what is paused or deleted.
struct Control {
  std::shared_ptr<const Controls> controls;
  auto fields() { return std::tie(controls); }
};
/// In a `Tell`: objects for an external bucket of a running request.
struct PutInto {
  RemoteTaskId task_id{};
  Put put;
  auto fields() { return std::tie(task_id, put); }
};
/// In a `Tell`: report what a request or the app is doing.
struct Inspect {
  RemoteTaskId task_id{};
  std::optional<RequestId> request;  ///< None for the app.
  auto fields() { return std::tie(task_id, request); }
};
/// An event for the engine of that epoch. A later engine ignores it.
struct Tell {
  std::uint64_t epoch = 0;
  std::variant<Resume, Cancel, Stored, Control, PutInto, Inspect, event::ChildResult> event;
  auto fields() { return std::tie(epoch, event); }
};
/// The objects of that `News` may be freed. Not sent if they were all inline.
struct Fetched {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
/// Answers `Want`: workers that have the version loaded, each with its free slots.
struct Shortlist {
  std::vector<std::pair<NodeId, std::int64_t>> workers;
  auto fields() { return std::tie(workers); }
};
/// New `RoutingTable::targets`. With none, the shard must start no more calls by itself.
struct Routes {
  std::uint64_t number = 0;
  std::vector<NodeId> targets;
  auto fields() { return std::tie(number, targets); }
};
/// Answers `Start`. The error is empty if the call is stored.
struct Accepted {
  RemoteTaskId task_id{};
  std::string error;
  auto fields() { return std::tie(task_id, error); }
};

// From an owner shard to the coordinator.

/// Store and start an async call that a route has made.
struct Start {
  RemoteTaskId task_id{};
  RemoteAsyncCall call;
  auto fields() { return std::tie(task_id, call); }
};
/// Answers `Routes` with no targets, once the shard's own calls have ended.
struct Returned {
  std::uint64_t number = 0;
  auto fields() { return std::tie(number); }
};
/// The shard's calls since its last `Demand`, for placement.
struct Demand {
  struct Function {
    FunctionIndex function = 0;
    std::uint64_t arrived = 0;
    std::uint64_t succeeded = 0;
    std::uint64_t failed = 0;
    auto fields() { return std::tie(function, arrived, succeeded, failed); }
  };
  std::vector<Function> calls;
  std::vector<Duration> times;  ///< By function. Empty if no call has ended.
  auto fields() { return std::tie(calls, times); }
};
/// The shard has a new, empty engine. Any earlier one is lost, for that cause.
struct Ready {
  std::uint64_t epoch = 0;
  std::string cause;
  auto fields() { return std::tie(epoch, cause); }
};
/// Refuses `Open`.
struct CannotLoad {
  std::string cause;  ///< Empty if the node just takes no work.
  auto fields() { return std::tie(cause); }
};

/// In `News`: changes to store. `Stored` answers it.
struct CommitBatch {
  Changes changes;
  std::vector<OutboxEntryId> forwarded;
  std::vector<RemoteTaskId> puts;  ///< These are taken once it is stored, and get no `Answer`.
  auto fields() { return std::tie(changes, forwarded, puts); }
};
/// In `News`: the request that made the engine fail.
struct Culprit {
  news::Culprit news;
  auto fields() { return std::tie(news.request, news.has_lost_objects); }
};
/// Output of the engine. The shard keeps its objects until `Fetched`.
struct News {
  RemoteTaskId task_id{};
  std::variant<Ended, CommitBatch, Culprit> news;
  auto fields() { return std::tie(task_id, news); }
};
/// Answers `PutInto` or `Inspect`.
struct Answer {
  RemoteTaskId task_id{};
  std::variant<PutResult, RequestActivity, AppActivity> value;
  auto fields() { return std::tie(task_id, value); }
};
/// This many invocations wait, and the shard knows no worker with a free slot.
struct Want {
  std::uint64_t count = 0;
  auto fields() { return std::tie(count); }
};
/// In `Spans`: one attempt, or something that it has published.
struct Span {
  RequestId request;
  FunctionIndex function = 0;
  std::uint64_t serial = 0;
  std::uint64_t hop = 0;
  std::uint32_t attempt = 1;
  ExecutorId executor{};
  Time start;
  Time end;
  std::string error;
  RemoteTaskId
      task_id{};  ///< Set if the request's owner shard is on another node than the attempt.
  std::optional<std::string> published{};
  std::uint64_t missed = 0;  ///< As in `impl::Span`.
  NodeId node{};             ///< Where it ran, if the sender only passes it on.
  auto fields() {
    return std::tie(request, function, serial, hop, attempt, executor, start, end, error, task_id,
                    published, missed, node);
  }
};
/// For timelines, metrics and partial results. A worker sends them to the owner shard, which passes
/// them on. So they take the same way as the commits and the request's end, and stay ahead of
/// those.
struct Spans {
  std::vector<Span> spans;
  std::uint64_t number = 0;  ///< If not 0, `SpansTaken` answers.
  auto fields() { return std::tie(spans, number); }
};
/// The `Spans` with that number have arrived, and so have all earlier ones.
struct SpansTaken {
  std::uint64_t number = 0;
  auto fields() { return std::tie(number); }
};

// From an owner shard to a worker.

/// Run an invocation, with all its attempts.
struct Run {
  RemoteTaskId task_id{};
  RequestInfo request;
  Invocation invocation;  ///< Its own `request` is not sent.
  auto fields() { return std::tie(task_id, request, invocation); }
};
/// Start another attempt beside the running one.
struct Rerun {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
/// Answers `WantsStart`.
struct MayStart {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
/// The invocation's result is not needed.
struct Stop {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
/// Answers `Ask`. The object is null if there is none.
struct Found {
  RemoteTaskId task_id{};
  RemoteTaskId question{};
  ObjectPtr object;
  auto fields() { return std::tie(task_id, question, object); }
};
/// The sender has no more use for these blocks, which the receiver has kept for it.
struct Forget {
  std::vector<std::uint64_t> blocks;
  auto fields() { return std::tie(blocks); }
};

// From a worker to an owner shard.

/// An attempt of a function with a `rate` waits for `MayStart`.
struct WantsStart {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
/// An attempt has started. Only sent for functions that a trigger watches, or that have a `rate`.
struct Started {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
/// The invocation has committed, and its executor has chained on to this function.
struct Continued {
  RemoteTaskId task_id{};
  FunctionIndex function = 0;
  std::uint64_t hops = 0;
  ObjectPtr input;
  auto fields() { return std::tie(task_id, function, hops, input); }
};
/// In `Committed`: an expectation if it has one, else a send if it has a bucket, else a reply.
struct Call {
  std::optional<BucketIndex> bucket;
  ObjectPtr object;
  bool persist = false;
  Duration delay{};
  std::shared_ptr<const Expectation> expectation;
  auto fields() { return std::tie(bucket, object, persist, delay, expectation); }
};
/// The invocation has succeeded, and this is all that it did.
struct Committed {
  RemoteTaskId task_id{};
  std::vector<Call> calls;
  std::optional<ReadWriteSet> read_write_set{};
  std::vector<ChildCall> children{};
  auto fields() { return std::tie(task_id, calls, read_write_set, children); }
};
/// The invocation's last attempt has failed.
struct GaveUp {
  RemoteTaskId task_id{};
  std::string error;
  auto fields() { return std::tie(task_id, error); }
};
/// The invocation must run elsewhere. Nothing that it did here counts, but for `attempts`.
struct Declined {
  enum class Why {
    is_busy,       ///< No attempt of it is running.
    has_stopped,   ///< It may have begun.
    cannot_fetch,  ///< An input, or an object that it has looked up.
    cannot_run,    ///< The same, since no executor starts here.
  };

  RemoteTaskId task_id{};
  Why why = Why::is_busy;
  std::string store_is_full{};  ///< The error, if a full store is why it cannot fetch.
  std::uint32_t attempts = 0;   ///< These two are as in `Invocation`, if they are set.
  bool is_suspect = false;
  auto fields() { return std::tie(task_id, why, store_is_full, attempts, is_suspect); }
};
/// In `Ask`: `Context::get` names its bucket by index, and `Context::load` by name.
struct Question {
  std::variant<BucketIndex, std::string> bucket;
  std::string key;
  auto fields() { return std::tie(bucket, key); }
};
/// The running function looks up an object.
struct Ask {
  RemoteTaskId task_id{};
  RemoteTaskId number{};
  Question question;
  auto fields() { return std::tie(task_id, number, question); }
};
/// The worker's room for a version. Also sent to the coordinator. With no version in its envelope,
/// only `node_load` counts.
struct FreeSlots {
  /// The version's executors, minus its invocations for other nodes than the receiver.
  std::int64_t free_slots = 0;
  std::int64_t node_load = 0;  ///< The worker's `NodeLoad`, which holds for all its versions.
  /// What `node_load` has beyond this is other versions' work, and takes away free slots.
  std::int64_t allowance = 0;
  auto fields() { return std::tie(free_slots, node_load, allowance); }
};

}  // namespace message

/// The most frequent come first, since CAF tries its handlers in this order.
using Message =
    std::variant<message::FreeSlots, message::Run, message::Committed, message::Tell, message::News,
                 Note, message::Spans, message::Continued, message::Started, message::Fetched,
                 message::Forget, message::Ask, message::Found, message::Want, message::Shortlist,
                 message::Declined, message::GaveUp, message::Rerun, message::Stop, message::Start,
                 message::Accepted, message::Demand, message::Routes, message::Returned,
                 message::Answer, message::Open, message::Ready, message::CannotLoad,
                 message::Restart, message::WantsStart, message::MayStart, message::SpansTaken,
                 message::Close>;

/// Whether the sender keeps the message's objects until it gets `Forget`.
inline bool is_kept_by_sender(const Message& m) {
  return std::holds_alternative<message::Committed>(m) ||
         std::holds_alternative<message::Continued>(m) || std::holds_alternative<message::Tell>(m);
}

/// Names bytes by the block in which they were first made. Their copies have the same name.
struct BlockRange {
  std::uint64_t block = 0;  ///< Unique in the cluster.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  friend auto operator<=>(const BlockRange&, const BlockRange&) = default;
  auto fields() { return std::tie(block, offset, size); }
};

/// Where any node can fetch a range of bytes.
struct RemoteLocator {
  BlockRange range;
  ByteSource source;
  auto fields() { return std::tie(range, source); }
};

/// An object as it travels: a small one with its bytes inline, a large one with a locator.
struct WireObject {
  ObjectRef ref;
  std::string bytes;
  std::optional<RemoteLocator> locator;
  std::uint64_t offset = 0;  ///< Within the locator's range.
  auto fields() { return std::tie(ref, bytes, locator, offset); }
};

/// Goes with every message.
struct Envelope {
  VersionId version{};
  std::vector<WireObject> objects{};
  std::vector<std::uint32_t> positions{};  ///< As in `DetachedObjects`.
  std::uint64_t number = 0;                ///< Higher than the sender's last, so a repeat shows.
  auto fields() { return std::tie(version, objects, positions, number); }
};

/// A message between two nodes. It holds no object of either: every `ObjectPtr` in the body is
/// null, and the envelope describes what belongs there.
struct PeerMessage {
  Message body;
  Envelope envelope;
};

}  // namespace sakia::impl
