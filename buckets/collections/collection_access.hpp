#pragma once

#include "buckets/collections/replica_store.hpp"
#include "buckets/work.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace sakia::impl {

/// Serves one version's engine from the node's `ReplicaStore`: carries out its calls, and sends it
/// snapshots and leads. It belongs to the coordinator actor. See replica_messages.hpp.
class CollectionAccess final : private ReplicaStore::Listener {
 public:
  /// Puts the event in the engine's mailbox at once.
  using Send = std::function<void(Event)>;

  explicit CollectionAccess(std::shared_ptr<const Plan> plan) : plan_{std::move(plan)} {}
  CollectionAccess(const CollectionAccess&) = delete;
  ~CollectionAccess() { disconnect(); }

  /// Call it once, before the version has any work.
  void attach(std::shared_ptr<ReplicaStore> store);
  /// Null until then.
  [[nodiscard]] const std::shared_ptr<ReplicaStore>& replica_store() const { return store_; }
  /// A new engine has started.
  void connect(Send send);
  /// The engine has gone. Gives up its leads and watches.
  void disconnect();

  void apply(ReplicaCall call);
  /// As in `event::ReplicasAttached`.
  void set_position(bool runs_here, bool has_tree);

 private:
  /// What the engine has asked of one collection, and what it has been told.
  struct Use {
    std::shared_ptr<Replica> replica;  ///< Held while it is watched or claimed.
    bool is_watched = false;
    std::uint64_t watch = 0;
    bool wants_lead = false;
    bool has_claimed = false;
    bool has_lead = false;
    bool is_recalled = false;
  };

  void start();
  void send_attached() const;
  void on(const event::Watch& watch);
  void on(const replica_call::Claim& claim);
  void on(const replica_call::Yield& yield);
  void on(replica_call::Prepare& prepare);
  void on(replica_call::WillWrite& will_write);
  void on_change(const Replica* changed) override;
  Use& hold(CollectionIndex index);
  void send_snapshot(CollectionIndex index) const;
  /// Claims the lead once the replica is live, and passes on what becomes of the claim.
  void follow_lead(CollectionIndex index);
  [[nodiscard]] const std::string& name_of(CollectionIndex index) const {
    return plan_->spec.collections[index].name;
  }

  const std::shared_ptr<const Plan> plan_;
  std::shared_ptr<ReplicaStore> store_;
  Send send_;
  ValidatorId validator_{};
  std::vector<Use> uses_;  ///< By collection. Empty unless it has both a store and an engine.
  bool runs_here_ = true;
  bool has_tree_ = false;
};

}  // namespace sakia::impl
