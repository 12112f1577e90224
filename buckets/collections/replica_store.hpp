#pragma once

#include "buckets/collections/notes.hpp"
#include "buckets/collections/table.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>

namespace sakia::impl {

/// One collection on one node. It stays for as long as anybody but its replica store holds it.
struct Replica {
  struct Lead {
    ValidatorId validator{};
    Term term{};
    RowTable draft;  ///< With all that the leader has committed, stored or not.
    bool is_recalled = false;
  };

  explicit Replica(RowTable first) : stable{std::move(first)} {}

  RowTable stable;  ///< All of it is stored. Whole only once it `is_live`.
  bool is_live = false;
  bool is_strong = false;
  /// What is being stored. Others may be reading it already.
  std::optional<RowTable> prepared;
  std::uint64_t settled = 0;  ///< How many of those have been stored, or given up.
  std::optional<Lead> lead;

  std::uint64_t ticket = 0;
  bool is_kept = false;
  Time used_at;  ///< While it is copied: when the last chunk came.
};

/// An app's replicas on one node, under one replication coordinator. It copies those that are asked
/// for, keeps them up to date, and lets go of those that are not used. It has no thread, and reads
/// no clock itself.
class ReplicaStore {
 public:
  struct Setting {
    std::shared_ptr<Arena> arena;
    std::uint64_t origin = 0;  ///< Random.
    std::function<Time()> now;
    NodeId replication{};
    SendNote send;
    /// Only for the replication coordinator's own, which has all collections and needs no lease.
    std::function<bool()> is_sure{};
  };
  /// Rung after a replica has changed. It must not call the replica store.
  using Bell = std::function<void()>;

  explicit ReplicaStore(Setting setting)
      : setting_{std::move(setting)}, last_id_{setting_.origin} {}
  ReplicaStore(const ReplicaStore&) = delete;
  ~ReplicaStore();

  /// It may not be live yet.
  const std::shared_ptr<Replica>& replica(const std::string& name, bool is_strong);
  /// Null unless it has a live one.
  [[nodiscard]] const Replica* find(const std::string& name) const;
  /// Whether every stored write to a live strong replica is in it now, if only as prepared.
  [[nodiscard]] bool has_lease() const;
  [[nodiscard]] const Arena& arena() const { return *setting_.arena; }
  void listen(const std::shared_ptr<Bell>& bell) { bells_.push_back(bell); }

  /// Later than `seen`, and than all that it has given.
  Stamp stamp(Stamp seen);
  ValidatorId new_validator() { return ValidatorId{++last_id_}; }
  void claim(const std::string& name, ValidatorId validator);
  void yield(const std::string& name, ValidatorId validator);
  /// Eventual writes that this node has stored by itself.
  void merge(const Edits& edits);
  void tell_replication(Note::ForReplicationCoordinator body) const {
    tell_replication({}, 0, std::move(body));
  }

  void hear(NodeId from, const std::string& name, std::uint64_t ticket,
            const Note::ForReplicaStore& body);
  void advance();
  [[nodiscard]] Time next_timer() const { return is_cut_off() ? never : renew_at_; }
  /// For good. Its eventual replicas can still be read and written.
  void cut_off();
  [[nodiscard]] bool is_cut_off() const { return !setting_.send; }

 private:
  /// The replica that a note is about.
  struct Subject {
    const std::string& name;
    Replica& replica;
    NodeId from;
  };
  struct Supply {
    RowTable::Cursor rest;
    Time asked_at;
  };
  using Supplies = std::map<std::pair<NodeId, std::uint64_t>, Supply>;

  static void on(const Subject& about, const note::Rows& stored);
  static void on(const Subject& about, const note::Forget& forget);
  static void on(const Subject& about, const note::Live& live);
  void on(const Subject& about, const note::Prepare& prepare);
  static void on(const Subject& about, const note::Settle& settle);
  static void on(const Subject& about, const note::Lead& lead);
  static void on(const Subject& about, const note::Recall& recall);
  void on(const Subject& about, const note::Chunk& chunk);
  /// The others are not about a replica of this replica store.
  static void on(const Subject& /*about*/, const auto& /*other*/) {}
  void on(const note::Grant& grant);

  void join(const std::string& name, Replica& replica, bool from_replication);
  void supply(const std::string& name, Supplies::iterator next);
  void tell_replication(const std::string& name, std::uint64_t ticket,
                        Note::ForReplicationCoordinator body) const;
  void ring();

  Setting setting_;
  std::uint64_t last_id_;
  std::uint64_t last_stamp_ = 0;
  std::map<std::string, std::shared_ptr<Replica>> replicas_;
  Supplies supplies_;
  std::vector<std::weak_ptr<Bell>> bells_;
  Time lease_until_;
  Time renew_at_;
  Time granted_at_;
};

class ReplicationCoordinator;

/// How a version of an app reaches its collections. For the node's thread.
struct CollectionAccess {
  std::shared_ptr<ReplicaStore> replica_store;  ///< Set before the version has any work.
  bool runs_here = true;                        ///< Otherwise its functions run on other nodes.
  /// These ask for a later turn of its engine, and of its dispatcher.
  std::function<void()> wake_engine = [] {};
  std::function<void()> wake_dispatcher = [] {};

  // Outside a server, where no checkpoint coordinator takes writes to the replication coordinator.
  std::weak_ptr<ReplicationCoordinator> replication{};
  /// From any thread: has the node's thread run a job, unless that has stopped.
  std::function<void(std::function<void()>)> post{};
};

}  // namespace sakia::impl
