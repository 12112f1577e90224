#pragma once

#include "buckets/collections/collection_catalog.hpp"
#include "buckets/collections/eventual_log.hpp"
#include "buckets/collections/leader_election.hpp"
#include "buckets/collections/local_writers.hpp"
#include "buckets/collections/read_leases.hpp"
#include "buckets/collections/replica_store.hpp"

#include <map>
#include <set>

namespace sakia::impl {

/// Names writes on their way to the durable store. 0 is none.
enum class ProposalId : std::uint64_t {};

/// Keeps the replicas of an app's collections in step with the durable store. It lives on the app's
/// coordinator, has a replica of each collection itself, and passes every stored write on to the
/// other replicas, its followers. It has no thread, and reads no clock itself.
class ReplicationCoordinator {
 public:
  /// The rest of a cluster.
  struct Links {
    NodeId self{};
    SendNote send;
    /// `Duration::max()` if it is not known.
    std::function<Duration(NodeId, NodeId)> distance;
  };

  ReplicationCoordinator(std::shared_ptr<CollectionCatalog> catalog, std::uint64_t origin,
                         std::function<Time()> now);
  ReplicationCoordinator(const ReplicationCoordinator&) = delete;
  ~ReplicationCoordinator() { replica_store_->cut_off(); }

  /// Call it for each version, before that has any work.
  void declare(const AppSpec& app);
  [[nodiscard]] const std::shared_ptr<ReplicaStore>& replica_store() const {
    return replica_store_;
  }
  [[nodiscard]] CollectionCatalog& catalog() const { return *catalog_; }

  // The writes of a commit batch take these four steps.

  /// None if their leader's term has ended. They must then not be stored.
  std::optional<ProposalId> propose(std::vector<Edits> edits);
  /// Whether they can be stored without leaving any replica able to give a stale answer.
  bool is_ready(ProposalId id);
  /// Returns what to store. Store it after all that was released before.
  std::vector<Edits> release(ProposalId id);
  /// They are stored, or else they never will be. A repeat does nothing.
  void settle(ProposalId id, bool is_stored);
  /// When to ask `is_ready` again.
  [[nodiscard]] Time next_timer() const;

  // In a cluster.

  void connect(Links links) { links_ = std::move(links); }
  void hear(NodeId from, Note note);
  void on_down(NodeId node);
  /// Says which other nodes are to keep a collection and, if it is strong, which is to lead.
  void assign(const std::string& name, std::set<NodeId> holders, NodeId leader);
  /// Undoes `assign`, but for the holders of the collections in `kept`.
  void unassign(const std::vector<CollectionSpec>& kept);
  /// Whether that node may run calls on its replica.
  [[nodiscard]] bool is_live_at(const std::string& name, NodeId node) const;

  /// Proposals that come from no commit batch, and are ready. Its owner empties this.
  std::vector<ProposalId> deliveries;

 private:
  struct Follower {
    std::uint64_t ticket = 0;
    bool is_live = false;
    std::uint64_t prepared = 0;  ///< The number in its last `note::Prepared`.
  };
  struct Collection {
    bool is_declared = false;
    bool is_strong = false;
    std::map<NodeId, Follower> followers{{NodeId{}, {0, true}}};  ///< `NodeId{}` is this node.
    std::set<NodeId> kept_at;
    LeaderElection election;
    ProposalId proposal{};  ///< Of a strong collection, from `propose` to `settle`.
    EventualLog log;
    /// The keys that followers have been told of since the last proposal, and the last such note.
    std::set<std::string> announced;
    std::uint64_t announcement = 0;
    /// If the present proposal has only announced keys: the note whose answer is enough for it.
    std::optional<std::uint64_t> sufficient;
  };
  struct Proposal {
    std::vector<Edits> edits;
    bool is_strong = false;
    bool is_released = false;
    /// Which node has yet to prepare which collection, and when its lease ends.
    std::map<std::pair<NodeId, std::string>, Time> awaited;
    /// The sender and number of the `note::Deliver` that brought it.
    std::optional<std::pair<NodeId, std::uint64_t>> delivery;
  };
  /// The replica that a note is about.
  struct Subject {
    const std::string& name;
    Collection& collection;
    NodeId node;
  };

  void on(const Subject& about, const note::Join& join);
  void on(const Subject& about, const note::Synced& synced);
  void on(const Subject& about, const note::Leave& leave);
  void on(const Subject& about, const note::Prepared& prepared);
  void on(const Subject& about, const note::Claim& claim);
  void on(const Subject& about, const note::Yield& yield);
  void on(const Subject& about, const note::WillWrite& will_write);
  static void on(const Subject& /*about*/, const auto& /*other*/) {}
  void renew(NodeId node, const note::Renew& asked);
  void take(NodeId from, note::Deliver& delivered);

  void hear_local_writer(NodeId node, const note::Renew& asked, bool may_write);
  /// Adds a node to the stored list of `LocalWriters`, or removes it.
  void list_local_writer(const std::string& node, bool is_listed);
  /// Takes the tombstones that are not needed out of all replicas.
  void reclaim(const std::string& name, Collection& collection);

  [[nodiscard]] const RowTable& stored(const std::string& name) const {
    return replica_store_->find(name)->stable;
  }
  void tell(const Subject& about, Note::ForReplicaStore body);
  void send(NodeId to, Note note);
  void prepare(const Edits& edits, Proposal& proposal);
  /// Tells followers that what was announced will not come.
  void retract(const std::string& name, Collection& collection);
  void settle(const Edits& edits, bool is_stored);
  void remove(const Subject& about);
  /// Recalls the leader, or names the next, if either is due.
  void review_leader(const std::string& name, Collection& collection);
  void publish(const std::string& name, const Collection& collection);
  [[nodiscard]] NodeId own_if_self(NodeId node) const {
    return node == links_.self ? NodeId{} : node;
  }

  const std::shared_ptr<CollectionCatalog> catalog_;
  const std::function<Time()> now_;
  const std::shared_ptr<ReplicaStore> replica_store_;
  Links links_;
  std::map<std::string, Collection> collections_;
  std::map<ProposalId, Proposal> proposals_;
  ReadLeases leases_;
  LocalWriters local_writers_;
  StampClock stamps_;
  std::uint64_t last_number_ = 0;  ///< Of proposals and terms.
};

}  // namespace sakia::impl
