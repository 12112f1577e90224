#pragma once

#include "actors/remote/peer_outbox.hpp"
#include "actors/remote/timer_queue.hpp"
#include "actors/remote/write_backlog.hpp"

#include <map>

namespace sakia::impl {

/// Joins a node's replication coordinators and replica stores to other nodes, and delivers its
/// `WriteBacklog`.
class ReplicationTransport {
 public:
  ReplicationTransport(PeerOutbox& outbox, CheckpointCoordinator& checkpoint_coordinator);

  /// Fills in how other nodes reach a version's replication coordinator on this node.
  void connect(const std::shared_ptr<ReplicationCoordinator>& replication, message::Open& open);
  /// The replica store for a version that another node has opened here.
  std::shared_ptr<ReplicaStore> follow(NodeId coordinator, const message::Open& open);

  void hear(NodeId from, VersionId id, Note note);
  void on_down(NodeId peer);
  void advance();
  [[nodiscard]] Time next_timer() const {
    return std::min(renewals_.next(), links_.empty() ? never : next_tidying_);
  }

  /// Whether `store` takes more.
  [[nodiscard]] bool has_room() const;
  /// Stores writes to eventual collections on this node, calls `done` with the error, if any, and
  /// sends them on once their coordinator can be reached.
  void store(const message::Open& app, std::vector<Edits> edits,
             std::function<void(const std::string&)> done);
  /// How many of those are on their way to a coordinator.
  [[nodiscard]] std::size_t delivering() const;

 private:
  struct Link {
    std::string app;
    std::uint64_t birth = 0;
    NodeId coordinator{};
    std::weak_ptr<ReplicaStore> replica_store;
    std::weak_ptr<ReplicationCoordinator> replication{};  ///< If it is this node's.
  };
  struct Kept {
    WriteBacklog::Entry entry;
    std::weak_ptr<ReplicaStore> sent_through{};
  };

  SendNote sender(VersionId id);
  /// Sends a link's replica store what is kept for its app, and has not been sent or has been lost.
  void deliver(const Link& link, std::map<std::uint64_t, Kept>::iterator from);
  void forget(std::uint64_t number);

  PeerOutbox& outbox_;
  CheckpointCoordinator& checkpoint_coordinator_;
  std::map<VersionId, Link> links_;  ///< Some may have ended since the last tidying.
  TimerQueue<VersionId> renewals_;   ///< Of the leases of those that follow another node.
  Time next_tidying_;
  std::map<std::uint64_t, Kept> kept_;
  std::uint64_t last_number_ = 0;
  std::uint64_t kept_size_ = 0;
  const std::shared_ptr<int> life_ = std::make_shared<int>();
};

}  // namespace sakia::impl
