// The state of requests and triggers, as a server stores it. It has the names of functions, buckets
// and triggers and not their indexes, so another version of the app can take it up.
// docs/durability.md has the rules.
#pragma once

#include <sakia/trigger.hpp>
#include "buckets/outcome.hpp"
#include "buckets/row.hpp"
#include "buckets/sink_records.hpp"
#include "buckets/store/object.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/provenance.hpp"

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// What one request's trigger has heard. The same events give the same state, so a few of them are
/// stored in place of a large state.
struct TriggerEvent {
  enum class Kind { object, expect, source_started, source_finished, source_failed, timer, close };

  Kind kind = Kind::object;
  Time at;
  ObjectRef object{};
  std::shared_ptr<const Expectation> expectation{};
  SourceId source{};
  std::string function{};  ///< The source's.
};

/// One instance of a trigger. `state` names objects by their IDs, so those must be kept too.
struct TriggerImage {
  std::string name;       ///< `TriggerPlan::name`.
  std::string signature;  ///< `TriggerPlan::signature`.
  std::string state;      ///< From `Trigger::save`.
  std::vector<ObjectPtr> held;
  std::uint64_t last_object = 0;  ///< No ID that it has heard of is higher.
  Time timer = never;
  bool has_finished = false;
  bool is_closed = false;
  std::uint64_t diverted_count = 0;
  /// What it has heard since `state` was saved. The other members are as of after these events.
  std::vector<TriggerEvent> log{};
};

/// How often a request's first function may run. Only a route's request has the last two.
enum class Repeats : std::uint8_t {
  freely,
  sparingly,  ///< It fails at once if the retry budget is spent, since its caller waits.
  not_at_all,
};

/// A function's call of a child request.
struct ChildCall {
  /// Otherwise the parent waits only until the child has started.
  [[nodiscard]] bool is_awaited() const { return !reply_to.empty() || !on_failure.empty(); }

  std::string app;  ///< Empty for the parent's.
  std::string entry;
  ObjectPtr input;       ///< Its key and group are also those of the result or the error.
  std::string reply_to;  ///< These two are buckets of the parent, or empty.
  std::string on_failure;
  std::uint64_t number = 0;   ///< Among the parent's children, from 1.
  std::uint32_t retries = 0;  ///< Of the parent, since it made the call.
};

/// How many ancestors a request may have.
inline constexpr std::uint32_t most_child_depth = 256;

/// The request whose function has started this one.
struct Parent {
  RequestId request;        ///< The default if there is none.
  std::uint32_t depth = 0;  ///< How many ancestors this one has.
  bool waits = false;       ///< For this one's result.
};

/// A call of a child that is on its own. The child must start whatever becomes of its parent.
struct DetachedCall {
  ChildCall call;
  Parent parent;
  std::string caller{};  ///< The parent's app. It is set as the call is stored.
};

/// What a request has of one of its app's sources. One with no call only carries the lists.
struct SourceRead {
  std::string source;     ///< `SourcePlan::name`.
  std::string partition;  ///< Of its records, if it has any.
  /// The partitions that hold watermarks back from this request on, and those that no longer do.
  std::vector<std::string> holding{};
  std::vector<std::string> released{};
  /// Each line of its input is a record. Otherwise each input is. An input's ID is its offset.
  bool has_lines = false;
  bool is_bounded = false;  ///< The source ends, so the request must too.
  std::string stall{};      ///< The error with which all its records fail now, if they do.
  /// As the source starts: all that may hold. A trigger that was away may have missed a release.
  std::optional<std::vector<std::string>> known{};
};

/// All that a request needs to go on. A new request is one with a single `Call` or some `Send`s.
/// An object may appear several times, and in the request's next checkpoint again.
///
/// A large or long request's checkpoints are mostly **deltas**, which `CheckpointLog` makes whole.
/// A delta's lists have only what is new or has changed, but for `awaited`. It has no `params`,
/// `source` or `window`, and a `tolerated_error` only if that is new. A request never starts from
/// one, or ends with one.
struct Checkpoint {
  struct Call {
    std::string function;
    std::vector<ObjectPtr> inputs;
    std::uint64_t serial = 0;  ///< 0: the request's first, which has no number yet.
    std::uint64_t hop = 0;
    std::string trigger;  ///< The one that fired it, if any.
    Time fired_at{};      ///< Its place in line, if its function is `serial`.
  };
  struct Send {
    std::string bucket;
    ObjectPtr object;
    Time due;  ///< The default is at once.
  };
  /// Objects that a cross-request trigger has diverted, and that no bucket takes.
  struct Late {
    std::string trigger;
    std::vector<ObjectPtr> objects;
    std::string first;  ///< What was wrong with the first, for messages.
  };
  /// What has gone since the last checkpoint. It goes before the new is added.
  struct Delta {
    struct Trigger {
      bool keeps_state = false;  ///< Its `log` goes on from the last, and it has no `state`.
      std::vector<ObjectId> released{};
    };

    std::uint64_t number = 0;                   ///< From 1, since the last whole checkpoint.
    std::vector<std::uint64_t> finished_calls;  ///< By serial.
    std::vector<std::uint64_t> ended_children;  ///< By number.
    std::uint64_t arrived_sends = 0;            ///< So many of those that were due first.
    std::vector<Trigger> triggers;              ///< One for each of the checkpoint's.
  };

  RequestId request;
  Params params;
  Duration timeout{};  ///< For messages.
  Time deadline = never;

  std::vector<Call> calls;  ///< Unfinished invocations.
  std::vector<Send> sends;  ///< Objects that have not reached their bucket.
  std::vector<Send> kept;   ///< Objects in buckets with no trigger.
  std::vector<TriggerImage> triggers;
  std::vector<ObjectPtr> replies;
  std::vector<std::string> awaited;   ///< External buckets that are yet to get their first object.
  std::vector<std::string> put_keys;  ///< The idempotency keys of the puts that it has taken.
  std::uint64_t last_serial = 0;
  std::uint64_t invocation_count = 0;
  std::string tolerated_error;
  Time begun_at;  ///< Orders requests, also across restarts and versions. The default is now.
  Repeats repeats = Repeats::freely;
  std::optional<Late> late{};  ///< Such a request has nothing else.
  Parent parent{};
  std::vector<ChildCall> children{};  ///< Those that it still waits for.
  std::uint64_t last_child = 0;
  std::shared_ptr<const Delta> delta{};        ///< Null if it is whole.
  std::shared_ptr<const SourceRead> source{};  ///< Null unless a source has started it.
  ProvenancePtr window{};  ///< Null unless it is the firing of a window by event time or by group.
};

using CheckpointPtr = std::shared_ptr<const Checkpoint>;

/// `checkpoint` may be null.
inline std::vector<DetachedCall> detached_calls(const Checkpoint* checkpoint) {
  std::vector<DetachedCall> calls;
  if (checkpoint == nullptr) return calls;
  const Parent parent{checkpoint->request, checkpoint->parent.depth + 1, false};
  for (const ChildCall& call : checkpoint->children) {
    if (!call.is_awaited()) calls.push_back({call, parent});
  }
  return calls;
}

/// What a cross-request trigger has heard.
struct StreamEvent {
  enum class Kind { object, timer, close, notice };

  Kind kind = Kind::object;
  Time at;
  ObjectPtr object;      ///< With its ID.
  Duration stalled{};    ///< For `EventTimeTrigger::discount`, before the event.
  Duration clock_lag{};  ///< For `EventTimeTrigger::set_clock_lag`.
  ProvenancePtr from{};  ///< The object's, or the notice.
};

/// A cross-request trigger: an image, and what it has heard since.
struct Stream {
  std::uint64_t deployment = 0;  ///< Of the version that took the image.
  TriggerImage image;
  std::vector<StreamEvent> log;
};

/// Orders outbox entries by their age.
struct OutboxEntryId {
  Time at;
  std::uint64_t origin = 0;
  std::uint64_t serial = 0;

  friend auto operator<=>(const OutboxEntryId&, const OutboxEntryId&) = default;
};

/// An object that has left its request, and that its cross-request trigger has not heard of yet.
struct OutboxEntry {
  std::string trigger;
  ObjectPtr object;
  Time request_begun_at;
  Time rank{};  ///< Among those of its request.
  ProvenancePtr from{};
};

/// What an app has outside its requests. It belongs to the app's name, not to a version.
struct Streams {
  std::map<std::string, Stream> triggers;  ///< By name.
  std::map<OutboxEntryId, OutboxEntry> outbox_entries;
  /// How many of the app's stored requests are about to be resumed. Triggers that keep an order
  /// wait for them.
  std::size_t resuming = 0;
  std::map<std::string, StoredSink> sinks{};  ///< By name.
};

/// How far an event-time trigger has got.
struct Watermark {
  std::string trigger;
  std::optional<Time> time;
  std::uint64_t late_objects = 0;
};

/// A request's end.
struct Ended {
  Outcome outcome;
  /// Unless it succeeded: where a retry would start. Null if that would repeat a lasting effect.
  CheckpointPtr last;
  std::vector<std::string> put_keys{};  ///< As in a checkpoint. `last` may have further ones.
  /// On a server: its children that are on their own, and that it has not seen start.
  std::vector<DetachedCall> unstarted{};
};

/// What has changed in one version of an app. It is stored whole or not at all, in this order.
struct Changes {
  /// A new request, from a cross-request trigger.
  struct Fired {
    std::string trigger;  ///< With ":late" for late objects. Empty if a trigger failed.
    CheckpointPtr checkpoint;
  };
  struct Persisted {
    std::string bucket;
    ObjectPtr object;
  };
  struct StreamChange {
    std::string trigger;
    std::optional<TriggerImage> image;  ///< Replaces the stream's image, and empties its log.
    std::vector<StreamEvent> events;    ///< Follow in the log. Empty if there is an image.
  };

  std::string app;
  std::uint64_t deployment = 0;
  std::vector<Fired> fired;
  std::vector<CheckpointPtr> checkpoints;  ///< Each replaces or amends its request's last.
  std::vector<Ended> ended;
  std::vector<Persisted> persisted;
  std::vector<StreamChange> streams;
  std::vector<std::pair<OutboxEntryId, OutboxEntry>> new_outbox_entries;
  std::vector<OutboxEntryId> delivered_outbox_entries;
  std::vector<Edits> edits;
  /// Of requests that another node serves by itself, and whose checkpoints stay there.
  std::vector<DetachedCall> edge_calls{};
  std::vector<SinkObjects> sink_objects{};
  std::vector<SinkPosition> sink_positions{};  ///< Only from the coordinator itself.

  // These are not stored.
  std::vector<Watermark> watermarks;
  std::optional<std::size_t> waiting_objects;  ///< In front of the version's triggers.
  std::optional<bool> has_backlog{};           ///< So large that its sources should wait.
};

}  // namespace sakia::impl
