#pragma once

#include "actors/app_handle.hpp"
#include "actors/coordinator/checkpoint_coordinator.hpp"
#include "actors/remote/cluster_version.hpp"
#include "actors/remote/peer_port.hpp"
#include "actors/remote/timer_queue.hpp"

#include <map>
#include <unordered_map>

namespace sakia::impl {

/// A node's decisions in a cluster: it stands between the coordinator's actor and the
/// `CheckpointCoordinator`, and has a `ClusterVersion` for each loaded version. It has no clock,
/// thread or socket.
///
/// A turn visits only the **active** versions: those that something has happened to since the last
/// turn, and those whose timers are due.
class ClusterRouter {
 public:
  ClusterRouter(ClusterRouterOptions options, CheckpointCoordinator& checkpoint_coordinator);
  ClusterRouter(const ClusterRouter&) = delete;
  ~ClusterRouter();

  void connect(Peers& peers) { outbox_.peers = &peers; }
  void disconnect();
  void take_no_work();

  void on_up(NodeId peer, bool is_worker);
  void on_message(NodeId peer, PeerMessage message);
  void on_down(NodeId peer, const std::string& reason);

  // These stand for the calls of the `CheckpointCoordinator`.
  void load(const AppHandle& app);
  void apply(CoordinatorCall call);
  void hear(AppId from, std::vector<News> news);
  void lose(AppId app, const std::string& cause);
  void remove(AppId app);
  /// What the engines are to hear now.
  std::vector<std::pair<AppId, std::vector<Event>>> take_events();

  /// Null if the version has gone, or is about to. Otherwise it is now active.
  ClusterVersion* cluster_version(AppId app);

  /// A turn follows each `ClusterRouterOptions::wake` too. Between these two, its owner empties
  /// what follows.
  void begin_turn();
  /// Gives the versions that may have commands and queries now. It is valid until the next call.
  const std::vector<std::pair<AppId, ClusterVersion*>>& end_turn();
  [[nodiscard]] Time next_timer() const;
  [[nodiscard]] ClusterCounts counts() const;
  /// For tests, between turns: whether a version that is not active has work or a new timer.
  [[nodiscard]] bool overlooks_a_version() const;

  /// The versions whose actors must start again, each with the cause. Call `lose` for them.
  std::vector<std::pair<AppId, std::string>> losses;
  /// For `apply`, after the `load` of that version.
  std::vector<to_coordinator::Retire> retires;

 private:
  void apply(PeerEvent& event);
  void on_received(PeerEvent::Received& received);
  /// For a request that this node runs by itself, for another node's app.
  void start_here(to_coordinator::StartRequest& call);
  /// As `cluster_version`, but it stays as active as it was.
  ClusterVersion* find(AppId app);
  void activate_all();
  LocalCallHandler* local_calls_of(AppId app);
  ClusterVersion& cluster_version_for(const AppHandle& app);
  /// For a message that belongs to no loaded version.
  void on_stray(NodeId from, PeerMessage& stray);
  void open(NodeId from, VersionId version, const message::Open& asked);
  void close(AppId app);
  void reply(NodeId to, VersionId version, Message message);

  std::shared_ptr<Peers> port_;  ///< What `outbox_` points to, once the node is connected.
  PeerOutbox outbox_;
  CheckpointCoordinator& checkpoint_coordinator_;
  ReplicationTransport replication_transport_{outbox_, checkpoint_coordinator_};
  std::map<AppId, ClusterVersion> cluster_versions_;
  TimerQueue<AppId> timers_;
  std::vector<std::pair<AppId, ClusterVersion*>> visited_;  ///< By the last `end_turn`.
  bool has_tree_ = false;                                   ///< In the last turn.
  std::unordered_map<VersionId, AppId> known_;
  /// Versions that are being loaded: for whom, and the number of that load.
  std::map<VersionId, std::pair<NodeId, std::uint64_t>> opening_;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
};

}  // namespace sakia::impl
