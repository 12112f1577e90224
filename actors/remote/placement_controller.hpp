#pragma once

#include "actors/remote/remote_shard_manager.hpp"

#include <deque>
#include <future>
#include <map>
#include <set>

namespace sakia::impl {

/// A coordinator's placement of one version's collections and calls. It gathers demand, has the
/// `Placer` lay it out, tells the replication coordinator where replicas belong, and points calls
/// at a node only once that has what they use.
class PlacementController {
 public:
  PlacementController(VersionContext& context, CheckpointCoordinator& checkpoint_coordinator,
                      RemoteShardManager& shard_manager, std::uint64_t deployment);
  PlacementController(const PlacementController&) = delete;
  ~PlacementController();

  void on(NodeId from, const message::Demand& demand);
  void on(NodeId from, const message::Returned& returned);
  void on(NodeId from, const message::Start& start);
  void on_down(NodeId peer);

  /// For a request that starts on this node. None if any owner shard will do.
  std::optional<OwnerId> owner_for(const Checkpoint& checkpoint);

  /// `leaving` are the workers that take no more work.
  void advance(Time now, const std::set<NodeId>& leaving);
  /// In a flat cluster it has nothing to do.
  [[nodiscard]] Time next_timer() const {
    return is_steady_ || outbox_.has_tree() ? next_step_ : never;
  }

 private:
  using Origin = std::pair<NodeId, FunctionIndex>;
  struct Delegate {
    std::uint64_t number = 0;
    std::vector<NodeId> targets;  ///< Empty once it is to stop.
  };
  struct Period {
    Time begun_at;
    std::map<Origin, std::uint64_t> calls{};
  };

  /// This node first.
  [[nodiscard]] std::vector<NodeId> able_nodes(const std::set<NodeId>& leaving) const;
  void plan(Time now, std::vector<NodeId> nodes);
  void carry_out(const std::vector<NodeId>& nodes);
  [[nodiscard]] bool can_run(NodeId node, FunctionIndex entry, const std::vector<NodeId>& nodes);
  [[nodiscard]] NodeId target_of(Origin origin, const std::vector<NodeId>& nodes);
  void tell(NodeId node, std::vector<NodeId> targets);
  void count_delegates();

  VersionContext& context_;
  PeerOutbox& outbox_;
  CheckpointCoordinator& checkpoint_coordinator_;
  RemoteShardManager& shard_manager_;
  const std::shared_ptr<ReplicationCoordinator> replication_;
  const std::uint64_t deployment_;
  const NodeId self_;
  const std::shared_ptr<LocalEndpoint> endpoint_ = std::make_shared<LocalEndpoint>(
      context_.app, context_.outbox.options.cluster.new_origin(context_.app.plan->spec.name));

  Time next_step_;
  bool is_steady_ = false;      ///< Its version alone takes calls, on a tree.
  Time next_plan_ = never;      ///< Set while it places.
  std::deque<Period> periods_;  ///< Each lasts from one plan to the next.
  std::map<NodeId, std::vector<Duration>> times_;
  std::future<Layout> planned_;
  Layout layout_;
  std::vector<NodeId> leaders_;  ///< By collection: where its writers go now.
  std::map<NodeId, Delegate> delegates_;
  std::uint64_t counted_delegates_ = 0;  ///< In the catalog.
  const std::shared_ptr<int> life_ = std::make_shared<int>();
};

}  // namespace sakia::impl
