#include "buckets/collections/collection_access.hpp"

namespace sakia::impl {

void CollectionAccess::attach(std::shared_ptr<ReplicaStore> store) {
  store_ = std::move(store);
  if (send_) start();
}

void CollectionAccess::connect(Send send) {
  disconnect();
  send_ = std::move(send);
  if (store_) start();
}

void CollectionAccess::start() {
  validator_ = store_->new_validator();
  uses_.resize(plan_->spec.collections.size());
  store_->add_listener(*this);
  send_attached();
  if (!store_->is_primary()) return;
  for (CollectionIndex index = 0; index < uses_.size(); ++index) {
    hold(index).is_watched = true;
    send_snapshot(index);
  }
}

void CollectionAccess::disconnect() {
  send_ = nullptr;
  if (uses_.empty()) return;
  store_->remove_listener(*this);
  for (CollectionIndex index = 0; index < uses_.size(); ++index) {
    if (uses_[index].has_claimed) store_->yield(name_of(index), validator_);
  }
  uses_.clear();
}

void CollectionAccess::set_position(bool runs_here, bool has_tree) {
  if (runs_here == runs_here_ && has_tree == has_tree_) return;
  runs_here_ = runs_here;
  has_tree_ = has_tree;
  if (!uses_.empty()) send_attached();
}

void CollectionAccess::send_attached() const {
  send_(event::ReplicasAttached{store_->arena(), static_cast<std::uint64_t>(validator_), runs_here_,
                                has_tree_});
}

void CollectionAccess::apply(ReplicaCall call) {
  if (!uses_.empty()) std::visit([this](auto& which) { this->on(which); }, call);
}

CollectionAccess::Use& CollectionAccess::hold(CollectionIndex index) {
  const CollectionSpec& spec = plan_->spec.collections[index];
  uses_[index].replica = store_->replica(spec.name, spec.is_strong);
  return uses_[index];
}

void CollectionAccess::on(const event::Watch& watch) {
  Use& use = uses_[watch.collection];
  use.watch = watch.number;
  use.is_watched = watch.number != 0;
  if (use.is_watched) {
    hold(watch.collection);
    return send_snapshot(watch.collection);
  }
  if (!use.wants_lead) use.replica.reset();
  send_(event::ReplicaChanged{watch.collection, nullptr});
}

void CollectionAccess::on(const replica_call::Claim& claim) {
  hold(claim.collection).wants_lead = true;
  follow_lead(claim.collection);
}

void CollectionAccess::on(const replica_call::Yield& yield) {
  Use& use = uses_[yield.collection];
  use.wants_lead = use.has_claimed = use.has_lead = use.is_recalled = false;
  store_->yield(name_of(yield.collection), validator_);
  if (!use.is_watched) use.replica.reset();
}

void CollectionAccess::on(replica_call::Prepare& prepare) {
  store_->prepare(name_of(prepare.collection), std::move(prepare.table));
}

void CollectionAccess::on(replica_call::WillWrite& will_write) {
  store_->announce(name_of(will_write.collection), std::move(will_write.keys));
}

void CollectionAccess::on_change(const Replica* changed) {
  for (CollectionIndex index = 0; index < uses_.size(); ++index) {
    const Replica* replica = uses_[index].replica.get();
    if (replica == nullptr || (changed == nullptr ? !replica->is_strong : replica != changed))
      continue;
    send_snapshot(index);
    follow_lead(index);
  }
}

void CollectionAccess::send_snapshot(CollectionIndex index) const {
  const Use& use = uses_[index];
  const Replica& replica = *use.replica;
  if (!use.is_watched || !replica.is_live) return;
  send_(event::ReplicaChanged{
      index, std::make_shared<const ReplicaSnapshot>(ReplicaSnapshot{
                 replica.stable, replica.prepared, replica.settled, store_->lease(),
                 store_->is_primary(), use.watch, replica.announced, replica.upkeep})});
}

void CollectionAccess::follow_lead(CollectionIndex index) {
  Use& use = uses_[index];
  const Replica& replica = *use.replica;
  if (!use.wants_lead || !replica.is_live) return;
  if (!std::exchange(use.has_claimed, true)) store_->claim(name_of(index), validator_);
  if (!replica.lead || replica.lead->validator != validator_) return;
  if (!std::exchange(use.has_lead, true)) {
    send_(event::Lead{index, replica.lead->term, std::make_shared<const RowTable>(replica.stable)});
  }
  // A leader that is cut off could not store the erasing of expired rows.
  const bool must_yield = replica.lead->is_recalled || store_->is_cut_off();
  if (must_yield && !std::exchange(use.is_recalled, true)) send_(event::Recall{index});
}

}  // namespace sakia::impl
