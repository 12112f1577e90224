#pragma once

#include "buckets/collections/notes.hpp"
#include "buckets/collections/replica_messages.hpp"
#include "buckets/collections/table.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace sakia::impl {

/// One collection on one node. Its store keeps it for as long as anybody else holds it.
struct Replica {
  struct Lead {
    ValidatorId validator{};
    Term term{};
    bool is_recalled = false;
  };

  explicit Replica(RowTable first) : stable{std::move(first)} {}

  RowTable stable;  ///< All of it is stored. Whole only once it `is_live`.
  bool is_live = false;
  bool is_strong = false;
  /// The table that is being stored. Other nodes may be reading it already.
  std::optional<RowTable> prepared;
  /// Has the keys that the next prepared table changes. Other nodes may be reading that too.
  std::optional<RowTable> announced;
  std::uint64_t settled = 0;  ///< How many prepared or announced tables are stored, or given up.
  std::optional<Lead> lead;
  Upkeep upkeep;

  std::uint64_t ticket = 0;
  bool is_kept = false;
  Time used_at;  ///< While it is copied: when the last chunk came.
};

/// An app's replicas on one node, under one `ReplicationCoordinator`. It copies the replicas that
/// are asked for, keeps them up to date, and drops those that are not used. It belongs to the
/// node's coordinator actor, has no thread, and reads no clock itself.
class ReplicaStore {
 public:
  struct Setting {
    std::shared_ptr<Arena> arena;
    std::uint64_t origin = 0;  ///< Random.
    std::function<Time()> now;
    NodeId coordinator{};
    SendNote send;
    /// Only for the replication coordinator's own, which has all collections and needs no lease.
    std::function<bool()> is_sure{};
  };
  class Listener {
   public:
    /// `changed` is null if the lease has changed.
    virtual void on_change(const Replica* changed) = 0;

   protected:
    ~Listener() = default;
  };

  explicit ReplicaStore(Setting setting)
      : setting_{std::move(setting)}, last_id_{setting_.origin} {}
  ReplicaStore(const ReplicaStore&) = delete;
  ~ReplicaStore();

  /// It may not be live yet.
  const std::shared_ptr<Replica>& replica(const std::string& name, bool is_strong);
  /// Null unless it has a live one.
  [[nodiscard]] const Replica* find(const std::string& name) const;
  [[nodiscard]] ReadLease lease() const;
  [[nodiscard]] const std::shared_ptr<Arena>& arena() const { return setting_.arena; }
  /// Whether it is the replication coordinator's own.
  [[nodiscard]] bool is_primary() const { return setting_.is_sure != nullptr; }
  void add_listener(Listener& listener) { listeners_.push_back(&listener); }
  void remove_listener(Listener& listener) { std::erase(listeners_, &listener); }

  ValidatorId new_validator() { return ValidatorId{++last_id_}; }
  void claim(const std::string& name, ValidatorId validator);
  void yield(const std::string& name, ValidatorId validator);
  /// The leader is about to have that table stored.
  void prepare(const std::string& name, RowTable draft);
  void announce(const std::string& name, std::vector<std::string> keys);
  void set_upkeep(const std::string& name, Upkeep upkeep);
  /// Eventual writes that this node has stored by itself.
  void merge(const Edits& edits);

  void hear(NodeId from, const std::string& name, std::uint64_t ticket,
            const Note::ForReplicaStore& body);
  void advance();
  [[nodiscard]] Time next_timer() const { return is_cut_off() ? never : renew_at_; }
  /// Ends its link to the coordinator for good. Its eventual replicas can still be read and
  /// written.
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
  static void on(const Subject& about, const note::Prepare& prepare);
  static void on(const Subject& about, const note::Settle& settle);
  static void on(const Subject& about, const note::Lead& lead);
  static void on(const Subject& about, const note::Recall& recall);
  static void on(const Subject& about, const note::Retract& retract);
  void on(const Subject& about, const note::Announce& announce);
  void on(const Subject& about, const note::Chunk& chunk);
  /// The others are not about a replica of this replica store.
  static void on(const Subject& /*about*/, const auto& /*other*/) {}
  void on(const note::Grant& grant);

  void join(const std::string& name, Replica& replica, bool from_coordinator);
  void supply(const std::string& name, Supplies::iterator next);
  void tell_coordinator(const std::string& name, std::uint64_t ticket,
                        Note::ForReplicationCoordinator body) const;
  void notify(const Replica* changed) const;

  Setting setting_;
  std::uint64_t last_id_;
  std::map<std::string, std::shared_ptr<Replica>> replicas_;
  Supplies supplies_;
  std::vector<Listener*> listeners_;
  Time lease_until_;
  Time renew_at_;
  Time granted_at_;
};

}  // namespace sakia::impl
