// What the coordinator is asked to do.
#pragma once

#include "actors/coordinator/recorder.hpp"
#include "buckets/collections/collection_access.hpp"
#include "buckets/collections/replication_coordinator.hpp"
#include "buckets/work.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

struct PeerEvent;

/// Names a workflow engine of a version: the coordinator's own or, in a cluster, a remote shard on
/// another node. The ID of a lost shard is never used again.
enum class OwnerId : std::uint64_t { own };

/// Called on the node's thread, so it must not block. It may start and cancel requests.
using OutcomeHandler = std::function<void(Outcome)>;

/// A new request, or one that goes on from where it was.
struct RequestStart {
  /// Its objects are in the app's store, and its ID is not that of a running request. If it names
  /// what the version lacks, the request fails and says so.
  CheckpointPtr checkpoint;
  /// Called exactly once, at the latest as the node stops. If empty, the `Recorder` hears the end.
  OutcomeHandler on_end{};
  /// Functions with `side_effects` wait until then, since an earlier attempt may still run.
  Time side_effects_from{};
};

/// What `Node` asks of the coordinator, where each call is explained. A `done` is held until the
/// call is complete, and its deleter is the answer.
namespace to_coordinator {

struct StartRequest {
  AppId app{};
  RequestStart start;
};
struct Install {
  std::vector<Deployment> versions;
  std::shared_ptr<Streams> stored;
  std::shared_ptr<void> done{};
};
struct Retire {
  AppId app{};
  std::shared_ptr<void> done;
};
struct Remove {
  std::string name;
  std::shared_ptr<void> done;
};
struct Drain {
  AppId app{};
  std::optional<Duration> timeout;
  std::shared_ptr<void> done;
};
struct Feed {
  std::string name;
  TriggerFeed feed;
};
struct Snapshot {
  AppId app{};
  std::string collection;
  std::shared_ptr<std::optional<RowTable>> answer;
};
/// A request's end, for its own handler. That of a firing is empty.
struct Answer {
  AppId app{};
  OutcomeHandler handler;
  Outcome outcome;
};
/// An event for a version's engine.
struct Tell {
  AppId app{};
  Event event;
};
/// From the `Recorder`: that engine's last commit batch is stored.
struct Stored {
  AppId app{};
  OwnerId owner = OwnerId::own;
  /// Set if the batch has written to collections.
  std::weak_ptr<ReplicationCoordinator> replication{};
  ProposalId proposal{};
};
// These three are for the router.
struct TakeNoWork {};
struct FromNetwork {
  std::shared_ptr<PeerEvent> event;
};
struct StoreCall {
  AppId app{};
  RemoteAsyncCall call;
  std::shared_ptr<std::string> answer;
};
/// What follows a write that another thread has finished.
struct Job {
  std::function<void()> run;
};

}  // namespace to_coordinator

using CoordinatorCall =
    std::variant<to_coordinator::StartRequest, to_coordinator::Install, to_coordinator::Retire,
                 to_coordinator::Remove, to_coordinator::Drain, to_coordinator::Answer,
                 to_coordinator::Snapshot, to_coordinator::Tell, to_coordinator::Stored,
                 to_coordinator::TakeNoWork, to_coordinator::FromNetwork, to_coordinator::StoreCall,
                 to_coordinator::Job, to_coordinator::Feed>;

}  // namespace sakia::impl
