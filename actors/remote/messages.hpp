// What nodes tell each other. Each message but a `Note` is about one version of an app, and between
// two of its three parts: the coordinator, an owner shard with an engine, and a worker with
// executors. A change that an older node would misread needs a new `cluster_protocol`.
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

struct Open {
  CodeName code;
  /// If it has collections: what stands for a version in the notes about them.
  VersionId replication{};
  std::uint64_t birth = 0;  ///< As in `CollectionCatalog`.
  auto fields() { return std::tie(code.app, code.deployment, code.hash, replication, birth); }
};
struct Close {
  static auto fields() { return std::tie(); }
};
/// Forget that engine: a commit batch or an end of it could not be fetched.
struct Restart {
  std::uint64_t epoch = 0;
  std::string cause;
  auto fields() { return std::tie(epoch, cause); }
};

struct Resume {
  CheckpointPtr checkpoint;
  Duration side_effects_wait{};  ///< Not a time, since clocks differ.
  auto fields() { return std::tie(checkpoint, side_effects_wait); }
};
struct Cancel {
  RequestId request;
  auto fields() { return std::tie(request); }
};
struct Stored {
  static auto fields() { return std::tie(); }
};
struct Control {
  std::shared_ptr<const Controls> controls;
  auto fields() { return std::tie(controls); }
};
struct PutInto {
  RemoteTaskId task_id{};
  Put put;
  auto fields() {
    return std::tie(task_id, put.request, put.bucket, put.objects, put.idempotency_key);
  }
};
struct Inspect {
  RemoteTaskId task_id{};
  std::optional<RequestId> request;  ///< None for the app.
  auto fields() { return std::tie(task_id, request); }
};
/// For the engine of that epoch, and no later one.
struct Tell {
  std::uint64_t epoch = 0;
  std::variant<Resume, Cancel, Stored, Control, PutInto, Inspect> event;
  auto fields() { return std::tie(epoch, event); }
};
/// The objects of that `News` are no longer needed. None comes if they all rode along.
struct Fetched {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
/// Answers `Want`: workers that have the version loaded, each with its free slots.
struct Shortlist {
  std::vector<std::pair<NodeId, std::int64_t>> workers;
  auto fields() { return std::tie(workers); }
};
/// As `RoutingTable::targets`. With none, it is to start no more calls by itself.
struct Routes {
  std::uint64_t number = 0;
  std::vector<NodeId> targets;
  auto fields() { return std::tie(number, targets); }
};
/// Answers `Start`.
struct Accepted {
  RemoteTaskId task_id{};
  std::string error;
  auto fields() { return std::tie(task_id, error); }
};

// From an owner shard to the coordinator.

struct Start {
  RemoteTaskId task_id{};
  RemoteAsyncCall call;
  auto fields() {
    return std::tie(task_id, call.entry, call.params, call.idempotency_key, call.input);
  }
};
/// Answers `Routes` with no targets, once its own calls have ended.
struct Returned {
  std::uint64_t number = 0;
  auto fields() { return std::tie(number); }
};
/// Since the last.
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

/// It has a new, empty engine. If it had one before, that is lost.
struct Ready {
  std::uint64_t epoch = 0;
  std::string cause;
  auto fields() { return std::tie(epoch, cause); }
};
struct CannotLoad {
  std::string cause;  ///< Empty if it only takes no work.
  auto fields() { return std::tie(cause); }
};
struct CommitBatch {
  Changes changes;
  std::vector<OutboxEntryId> forwarded;
  std::vector<RemoteTaskId> puts;  ///< They are taken once it is stored, and get no `Answer`.
  auto fields() {
    return std::tie(changes.checkpoints, changes.ended, changes.persisted,
                    changes.new_outbox_entries, forwarded, changes.fired, changes.streams,
                    changes.delivered_outbox_entries, puts, changes.edits);
  }
};
struct Culprit {
  news::Culprit news;
  auto fields() { return std::tie(news.request, news.has_lost_objects); }
};
struct News {
  RemoteTaskId task_id{};
  std::variant<Ended, CommitBatch, Culprit> news;
  auto fields() { return std::tie(task_id, news); }
};
/// To `PutInto` or `Inspect`.
struct Answer {
  RemoteTaskId task_id{};
  std::variant<PutResult, RequestActivity, AppActivity> value;
  auto fields() { return std::tie(task_id, value); }
};
/// So many invocations wait, and it knows no worker with free slots.
struct Want {
  std::uint64_t count = 0;
  auto fields() { return std::tie(count); }
};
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
  auto fields() {
    return std::tie(request, function, serial, hop, attempt, executor, start, end, error);
  }
};
struct Spans {
  std::vector<Span> spans;
  auto fields() { return std::tie(spans); }
};

// From an owner shard to a worker.

/// The worker makes all its attempts.
struct Run {
  RemoteTaskId task_id{};
  RequestInfo request;
  Invocation invocation;  ///< Without its request.
  auto fields() {
    return std::tie(task_id, request.id, request.params, invocation.serial, invocation.hop,
                    invocation.function, invocation.hop_budget, invocation.inputs, request.repeats);
  }
};
struct Rerun {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
struct Stop {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
struct Found {
  RemoteTaskId task_id{};
  RemoteTaskId question{};
  ObjectPtr object;
  auto fields() { return std::tie(task_id, question, object); }
};
/// It needs these blocks no more.
struct Forget {
  std::vector<std::uint64_t> blocks;
  auto fields() { return std::tie(blocks); }
};

// From a worker to an owner shard.

struct Started {
  RemoteTaskId task_id{};
  auto fields() { return std::tie(task_id); }
};
struct Continued {
  RemoteTaskId task_id{};
  FunctionIndex function = 0;
  std::uint64_t hops = 0;
  ObjectPtr input;
  auto fields() { return std::tie(task_id, function, hops, input); }
};
/// One of `Commit::calls`: an expectation, or else a send, or with no bucket a reply.
struct Call {
  std::optional<BucketIndex> bucket;
  ObjectPtr object;
  bool persist = false;
  Duration delay{};
  std::shared_ptr<const Expectation> expectation;
  auto fields() { return std::tie(bucket, object, persist, delay, expectation); }
};
struct Committed {
  RemoteTaskId task_id{};
  std::vector<Call> calls;
  std::optional<ReadWriteSet> read_write_set{};
  auto fields() { return std::tie(task_id, calls, read_write_set); }
};
struct GaveUp {
  RemoteTaskId task_id{};
  std::string error;
  auto fields() { return std::tie(task_id, error); }
};
/// Nothing of it counts, and it must run elsewhere.
struct Declined {
  enum class Why {
    is_busy,       ///< It has not begun.
    has_stopped,   ///< It may have.
    cannot_fetch,  ///< An input, or an object that it has looked up.
    cannot_run,    ///< It has not begun, since no executor starts there.
  };

  RemoteTaskId task_id{};
  Why why = Why::is_busy;
  std::string store_is_full{};  ///< The error, if that is why it cannot fetch.
  auto fields() { return std::tie(task_id, why, store_is_full); }
};
/// `Context::get` names its bucket by index, and `Context::load` by name.
struct Question {
  std::variant<BucketIndex, std::string> bucket;
  std::string key;
  auto fields() { return std::tie(bucket, key); }
};
struct Ask {
  RemoteTaskId task_id{};
  RemoteTaskId number{};
  Question question;
  auto fields() { return std::tie(task_id, number, question); }
};
/// Its executors less its invocations, not counting those of the hearer. Also to the coordinator.
struct FreeSlots {
  std::int64_t free_slots = 0;
  auto fields() { return std::tie(free_slots); }
};

}  // namespace message

using Message =
    std::variant<message::Open, message::Close, message::Restart, message::Tell, message::Fetched,
                 message::Shortlist, message::Ready, message::CannotLoad, message::News,
                 message::Answer, message::Want, message::Spans, message::Run, message::Rerun,
                 message::Stop, message::Found, message::Forget, message::Started,
                 message::Continued, message::Committed, message::GaveUp, message::Declined,
                 message::Ask, message::FreeSlots, message::Routes, message::Returned,
                 message::Demand, Note, message::Start, message::Accepted>;

/// Whether its sender keeps its objects until it hears `Forget`.
inline bool is_kept_by_sender(const Message& m) {
  return std::holds_alternative<message::Committed>(m) ||
         std::holds_alternative<message::Continued>(m) || std::holds_alternative<message::Tell>(m);
}

/// Bytes of the block in which they were first made, wherever copies of them are.
struct BlockRange {
  std::uint64_t block = 0;  ///< Unique in the cluster.
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  friend auto operator<=>(const BlockRange&, const BlockRange&) = default;
  auto fields() { return std::tie(block, offset, size); }
};

/// An object in a message: its bytes ride along, or are part of an offer.
struct WireObject {
  struct Offer {
    BlockRange stretch;
    ByteSource source;
    auto fields() { return std::tie(stretch, source.has_overflowed, source.owner, source.offer); }
  };

  ObjectRef ref;
  std::string bytes;
  std::optional<Offer> offer;
  std::uint64_t offset = 0;  ///< In the offer.
  auto fields() { return std::tie(ref, bytes, offer, offset); }
};

/// A packed message.
struct Frame {
  VersionId version{};
  std::string message;
  std::vector<WireObject> objects;
  auto fields() { return std::tie(version, message, objects); }
};

/// What one send carries.
struct Bundle {
  std::uint64_t number = 0;  ///< Higher than the sender's last, so that a repeat shows.
  std::vector<Frame> frames;
  auto fields() { return std::tie(number, frames); }
};

}  // namespace sakia::impl
