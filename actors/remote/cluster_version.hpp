#pragma once

#include "actors/remote/forwarder.hpp"
#include "actors/remote/local_call_handler.hpp"
#include "actors/remote/placement_controller.hpp"
#include "actors/remote/remote_shard.hpp"
#include "actors/remote/remote_shard_manager.hpp"
#include "actors/remote/remote_task_runner.hpp"

#include <optional>
#include <set>

namespace sakia::impl {

/// One loaded version on one node of a cluster. It has the router's parts for that version, and
/// leads each message to the part that it is for.
class ClusterVersion {
 public:
  ClusterVersion(PeerOutbox& outbox, AppHandle app) : context_{outbox, std::move(app)} {}
  ClusterVersion(const ClusterVersion&) = delete;
  ~ClusterVersion();

  /// One of these two makes it known to other nodes.
  void coordinate(VersionId id, CheckpointCoordinator& checkpoint_coordinator,
                  ReplicationTransport& replication_transport, CodeName code);
  void open_remote_shard(VersionId id, NodeId coordinator,
                         ReplicationTransport& replication_transport, message::Open open,
                         std::shared_ptr<void> files);
  [[nodiscard]] VersionId id() const { return context_.id; }
  [[nodiscard]] const std::string& name() const { return context_.app.plan->spec.name; }
  RemoteShardManager* shard_manager() { return shard_manager_ ? &*shard_manager_ : nullptr; }
  RemoteShard* remote_shard() { return remote_shard_ ? &*remote_shard_ : nullptr; }
  LocalCallHandler* local_calls() { return local_calls_ ? &*local_calls_ : nullptr; }

  // For the version's actors.

  /// They have started, or started again.
  void on_start();
  void hear(SchedulerReport report);
  /// Counts the requests that end in a remote shard's engine.
  void count_ends(const std::vector<News>& news);
  /// Of attempts on this node, if another coordinates the version.
  void report(std::vector<message::Span> spans);
  /// These two give what a turn has gathered for its scheduler, and for its engine.
  std::vector<RouterCommand> take_commands() { return context_.scheduler.take_commands(); }
  std::vector<EngineQuery> take_queries() { return std::exchange(context_.queries, {}); }
  /// For an invocation that runs here. If the actors must stop, `done` may never be called.
  void look_up(InvocationKey asker, message::Question question, LookUpHandler done);

  // For the router.

  /// Returns true if the coordinator has closed it.
  bool on_message(NodeId from, PeerMessage& received);
  void on_down(NodeId peer, const std::string& reason);
  /// The actors are gone, or are about to be.
  void lose(const std::string& cause);
  /// Why they must go, if they must.
  std::optional<VersionContext::Loss> take_loss() { return std::exchange(context_.loss, {}); }
  OwnerId place(const Checkpoint& checkpoint);
  /// For a remote shard's engine.
  std::vector<Event> take_events();
  /// For a remote shard whose coordinator is out of reach. Returns false if it must be closed.
  bool become_orphan();
  /// For a coordinator that runs nothing itself.
  void find_workers();
  /// Ends a turn in which it is active.
  void advance(Time now);
  [[nodiscard]] Time next_timer() const;
  /// Whether a turn would find something to do here, timers aside.
  [[nodiscard]] bool has_news() const;

 private:
  /// What it adds to the node's `NodeLoad` and `ClusterCounts`.
  struct Figures {
    std::int64_t load = 0;
    std::uint64_t requests = 0;
    std::uint64_t invocations = 0;
    std::uint64_t kept_objects = 0;
    friend bool operator==(const Figures&, const Figures&) = default;
  };

  void on(NodeId from, message::Run& run);
  void on(NodeId from, message::Spans& spans);
  void on(NodeId from, const message::Want& want);
  void on(NodeId from, const message::FreeSlots& free_slots);
  template <class Heard>
  void on(NodeId from, Heard& message);

  void forget_actors();
  void place_work(Time now);
  /// Its executors less its invocations, not counting those of `hearer`.
  [[nodiscard]] std::int64_t version_slots(NodeId hearer = {}) const;
  /// As in `message::FreeSlots`.
  [[nodiscard]] std::int64_t allowance() const;
  /// How many of its slots other versions take.
  [[nodiscard]] std::int64_t crowding() const;
  [[nodiscard]] std::int64_t free_slots() const;
  /// Whether a request is better off on another node, since other versions fill this one.
  bool should_give_way();
  [[nodiscard]] Figures figures() const;
  void publish(const Figures& next);
  void rest();
  void sweep();

  VersionContext context_;
  // While its actors run.
  std::optional<Forwarder> forwarder_;
  std::optional<RemoteTaskRunner> task_runner_;
  std::optional<RemoteShardManager> shard_manager_;
  std::optional<RemoteShard> remote_shard_;
  // With collections, one of these comes with each of those.
  std::optional<PlacementController> placement_controller_;
  std::optional<LocalCallHandler> local_calls_;
  std::set<NodeId> leaving_;  ///< Workers that have said that they take no work.
  Figures published_;
  bool has_said_leaving_ = false;
  std::int64_t placed_here_ = 0;   ///< Requests that the dispatcher has not seen yet.
  bool has_locators_ = false;      ///< The message that is being handled has a locator.
  std::size_t request_count_ = 0;  ///< In a remote shard's engine.
  Time place_at_ = never;
  Time rest_at_ = never;  ///< Of a remote shard, if it has no work until then.
};

}  // namespace sakia::impl
