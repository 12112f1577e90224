// What passes between the ledger, which knows requests, and the scheduler, which knows attempts.
#pragma once

#include <sakia/trigger.hpp>
#include "buckets/object.hpp"
#include "buckets/outcome.hpp"
#include "core/ids.hpp"
#include "core/plan.hpp"

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

struct RequestInfo {
  RequestId id;
  Params params;
};

/// Names an invocation, and those that follow it in place.
struct InvocationKey {
  RequestId request;
  std::uint64_t serial = 0;

  friend auto operator<=>(const InvocationKey&, const InvocationKey&) = default;
};

struct Invocation {
  std::shared_ptr<const RequestInfo> request;
  std::uint64_t serial = 0;
  std::uint64_t hop = 0;  ///< How many ran in place before it.
  FunctionIndex function = 0;
  std::uint32_t hop_budget = 0;  ///< How many may follow it in place.
  std::vector<ObjectPtr> inputs;

  [[nodiscard]] InvocationKey key() const { return {request->id, serial}; }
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
};

/// An object that a bucket actor holds.
struct HeldId {
  RequestId request;
  ObjectId object{};
};

/// What the ledger hears.
namespace event {

struct Begin {
  RequestId request;
  FunctionIndex entry = 0;
  std::vector<ObjectPtr> inputs;
  Params params;
  std::optional<Duration> timeout;
};
struct Cancel {
  RequestId request;
};
struct Drain {
  std::optional<Duration> timeout;
};
/// An attempt has started; only for functions with watchers.
struct Started {
  InvocationKey key;
  FunctionIndex function = 0;
};
/// An invocation committed and others followed it in place; the last of them is running.
struct Continued {
  RequestId request;
  FunctionIndex from = 0;
  FunctionIndex to = 0;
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
/// Answers one `Persist`.
struct Persisted {
  RequestId request;
  std::string error;
};
/// A bucket actor fires or drops objects.
struct Decided {
  TriggerIndex trigger = 0;
  std::vector<HeldId> objects;
  bool fire = false;
};
/// A bucket actor has been started again, and needs what it held.
struct ActorRestarted {
  TriggerIndex trigger = 0;
  std::string cause;
  std::optional<HeldId> culprit;  ///< The object that it was handling.
};

}  // namespace event

using Event = std::variant<event::Begin, event::Cancel, event::Drain, event::Started,
                           event::Continued, event::Committed, event::GaveUp, event::Persisted,
                           event::Decided, event::ActorRestarted>;

/// What the ledger asks of the scheduler.
namespace order {

struct Run {
  InvocationPtr invocation;
};
/// Another attempt, beside the running one.
struct Rerun {
  InvocationKey key;
};
/// The request's invocations no longer matter: all of them, or those of one function.
struct Cancel {
  RequestId request;
  std::optional<FunctionIndex> function;
};

}  // namespace order

using Order = std::variant<order::Run, order::Rerun, order::Cancel>;

/// What the ledger tells the coordinator, besides outcomes.
namespace news {

/// A trigger has started a request of its own.
struct Fired {
  RequestId request;
};
/// Answers every `event::Drain` so far.
struct Drained {
  std::size_t count = 0;
};

}  // namespace news

using News = std::variant<Outcome, news::Fired, news::Drained>;

/// The `.persist` sends of one commit.
struct Persist {
  RequestId request;
  std::vector<Commit::Send> sends;
};

/// For a bucket actor: an object, or without one the word that its request has no more to send.
struct Handoff {
  TriggerIndex trigger = 0;
  RequestId request;
  ObjectPtr object;
};

/// What the ledger wants done. Its owner empties these.
struct LedgerOutbox {
  std::vector<Order> orders;
  std::vector<News> news;
  std::vector<Persist> persists;
  std::vector<Handoff> handoffs;
  std::vector<std::string> warnings;
};

}  // namespace sakia::impl
