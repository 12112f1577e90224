#pragma once

#include "buckets/collections/collection_catalog.hpp"
#include "buckets/collections/replica_store.hpp"

#include <deque>
#include <map>
#include <set>

namespace sakia::impl {

/// Writes on their way to the durable store. 0 is none.
enum class ProposalId : std::uint64_t {};

/// Stands between an app's collections and their durable store, on the app's coordinator. It has a
/// replica of each, names the leaders of the strong ones, grants read leases, and passes all that
/// is stored on to the other replicas. It has no thread, and reads no clock itself.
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

  /// For each version, before it has any work.
  void declare(const AppSpec& app);
  [[nodiscard]] const std::shared_ptr<ReplicaStore>& replica_store() const {
    return replica_store_;
  }
  [[nodiscard]] CollectionCatalog& catalog() const { return *catalog_; }

  // A commit batch's writes take these steps.

  /// None if their leader is no longer that, and they must not be stored.
  std::optional<ProposalId> propose(std::vector<Edits> edits);
  /// Whether no replica can give a stale answer once they are stored.
  bool is_ready(ProposalId id);
  /// What to store, after all that it has given before.
  std::vector<Edits> release(ProposalId id);
  /// They are stored, or else they never will be. A repeat does nothing.
  void settle(ProposalId id, bool is_stored);
  /// When a proposal may become ready by itself.
  [[nodiscard]] Time next_timer() const;

  // In a cluster.

  void connect(Links links) { links_ = std::move(links); }
  void hear(NodeId from, Note note);
  void on_down(NodeId node);
  /// Where a collection is to be, besides here. `leader` counts for a strong one.
  void assign(const std::string& name, std::set<NodeId> holders, NodeId leader);
  /// No leader is meant any more, and no collection is to be anywhere but those in `kept`.
  void unassign(const std::vector<CollectionSpec>& kept);
  /// Whether that node may run calls on its replica.
  [[nodiscard]] bool is_live_at(const std::string& name, NodeId node) const;

  /// Writes that other nodes have delivered. They are ready. Its owner empties this.
  std::vector<ProposalId> deliveries;

 private:
  struct Writer {
    NodeId node{};
    ValidatorId validator{};
    friend bool operator==(const Writer&, const Writer&) = default;
  };
  struct Follower {
    std::uint64_t ticket = 0;
    bool is_live = false;
  };
  struct Collection {
    bool is_strong = false;
    std::map<NodeId, Follower> followers{{NodeId{}, {0, true}}};  ///< `NodeId{}` is this node.
    std::set<NodeId> kept_at;
    std::optional<NodeId> meant_leader;

    std::optional<Writer> leader;
    NodeId last_leader{};
    Term term{};
    bool is_recalled = false;
    std::deque<Writer> claims;
    ProposalId proposal{};  ///< Of a strong one, from `propose` to `settle`.
    /// Of an eventual one: the rows from `release` to `settle`.
    std::map<std::string, Row> storing;
    /// Its erased rows, with the times at which they were stored.
    std::deque<std::pair<Time, Row>> erased;
    std::set<std::string> forgotten;  ///< Keys whose erased rows are only in the store still.
    bool is_declared = false;
  };
  /// A node that may answer eventual writes before the replication coordinator has them.
  struct LocalWriter {
    Time heard_at;
    Time delivered_until;  ///< It has sent all that it had answered by then.
  };
  struct Proposal {
    std::vector<Edits> edits;
    bool is_strong = false;
    bool is_released = false;
    /// Who has yet to prepare which collection, and until when it may read without that.
    std::map<std::pair<NodeId, std::string>, Time> awaited;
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
  static void on(const Subject& /*about*/, const auto& /*other*/) {}
  void renew(NodeId node, const note::Renew& asked);
  void take(NodeId from, note::Deliver& delivered);

  void read_writers();
  [[nodiscard]] bool is_listed(NodeId node) const;
  void list_writer(const std::string& node, bool is_listed);
  void hear_writer(NodeId node, const note::Renew& asked, bool may_write);
  /// Rows that were erased before then are no longer needed.
  Time reclaimable_until();
  /// Takes those out of all replicas.
  void reclaim(const std::string& name, Collection& collection);
  /// Has the store lose them too, along with a write.
  void add_forgotten(Edits& edits);

  void tell(const Subject& about, Note::ForReplicaStore body);
  void send(NodeId to, Note note);
  void prepare(const Edits& edits, Proposal& proposal);
  void settle(const Edits& edits, bool is_stored);
  void remove(const Subject& about);
  /// Recalls the leader, or names the next, if either is due.
  void review(const std::string& name, Collection& collection);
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
  std::map<NodeId, Time> leases_;
  std::map<std::string, LocalWriter> writers_;  ///< By their names.
  /// Those that were cut off, and may read until then.
  std::map<NodeId, Time> strays_;
  /// Until then an earlier replication coordinator's leases may hold. `never` until it has been
  /// sure.
  Time inherited_until_;
  std::uint64_t last_number_ = 0;  ///< Of proposals and terms.
};

}  // namespace sakia::impl
