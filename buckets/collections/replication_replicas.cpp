// A replication coordinator's way with replicas, leases and leaders.
#include "buckets/collections/replication_coordinator.hpp"

#include <algorithm>

namespace sakia::impl {

void ReplicationCoordinator::hear(NodeId from, Note note) {
  auto* body = std::get_if<Note::ForReplicationCoordinator>(&note.body);
  if (body == nullptr) {
    return replica_store_->hear(from, note.collection, note.ticket,
                                std::get<Note::ForReplicaStore>(note.body));
  }
  if (const auto* asked = std::get_if<note::Renew>(body)) return renew(from, *asked);
  if (auto* delivered = std::get_if<note::Deliver>(body)) return take(from, *delivered);
  const auto found = collections_.find(note.collection);
  if (found == collections_.end()) return;
  const Subject about{found->first, found->second, from};
  auto& followers = about.collection.followers;
  if (std::holds_alternative<note::Join>(*body)) {
    remove(about);
    followers[from] = {note.ticket};
  }
  const auto follower = followers.find(from);
  if (follower == followers.end() || follower->second.ticket != note.ticket) return;
  std::visit([&, this](const auto& which) { this->on(about, which); }, *body);
}

void ReplicationCoordinator::on(const Subject& about, const note::Join& join) {
  const auto distance = [&](NodeId node) {
    return links_.distance(about.node, node == NodeId{} ? links_.self : node);
  };
  NodeId nearest{};
  for (const auto& [node, follower] : about.collection.followers) {
    if (!join.from_replication && follower.is_live && distance(node) < distance(nearest))
      nearest = node;
  }
  send(nearest,
       {about.name, about.collection.followers.at(about.node).ticket, note::Supply{about.node}});
}

void ReplicationCoordinator::on(const Subject& about, const note::Synced& /*synced*/) {
  Collection& collection = about.collection;
  collection.followers.at(about.node).is_live = true;
  if (collection.proposal != ProposalId{}) {
    for (const Edits& edits : proposals_.at(collection.proposal).edits) {
      if (edits.collection != about.name || edits.rows.empty()) continue;
      tell(about, note::Prepare{static_cast<std::uint64_t>(collection.proposal), edits.rows});
    }
  }
  tell(about, note::Live{});
  reclaim(about.name, collection);
  publish(about.name, collection);
}

void ReplicationCoordinator::on(const Subject& about, const note::Leave& /*leave*/) {
  on(about, note::Prepared{static_cast<std::uint64_t>(about.collection.proposal)});
  remove(about);
}

void ReplicationCoordinator::on(const Subject& about, const note::Prepared& prepared) {
  const auto found = proposals_.find(ProposalId{prepared.proposal});
  if (found != proposals_.end()) found->second.awaited.erase({about.node, about.name});
}

void ReplicationCoordinator::on(const Subject& about, const note::Claim& claim) {
  about.collection.claims.push_back({about.node, claim.validator});
  review(about.name, about.collection);
}

void ReplicationCoordinator::on(const Subject& about, const note::Yield& yield) {
  Collection& collection = about.collection;
  const Writer writer{about.node, yield.validator};
  std::erase(collection.claims, writer);
  if (collection.leader == writer) {
    collection.leader.reset();
    // It may have prepared a commit batch that never came.
    if (collection.proposal == ProposalId{}) tell(about, note::Settle{false});
  }
  review(about.name, collection);
}

void ReplicationCoordinator::remove(const Subject& about) {
  Collection& collection = about.collection;
  if (collection.followers.erase(about.node) == 0) return;
  std::erase_if(collection.claims, [&](const Writer& one) { return one.node == about.node; });
  if (collection.leader && collection.leader->node == about.node) collection.leader.reset();
  review(about.name, collection);
}

void ReplicationCoordinator::review(const std::string& name, Collection& collection) {
  if (!collection.leader && collection.proposal == ProposalId{}) {
    if (!collection.followers.contains(collection.last_leader)) collection.last_leader = {};
    if (!collection.claims.empty()) {
      const Writer next = collection.leader.emplace(collection.claims.front());
      collection.claims.pop_front();
      collection.last_leader = next.node;
      collection.term = Term{++last_number_};
      collection.is_recalled = false;
      tell({name, collection, next.node}, note::Lead{next.validator, collection.term});
    }
  }
  if (const auto leader = collection.leader) {
    const bool is_misplaced = collection.meant_leader.value_or(leader->node) != leader->node;
    if ((is_misplaced || !collection.claims.empty()) &&
        !std::exchange(collection.is_recalled, true)) {
      tell({name, collection, leader->node}, note::Recall{});
    }
  }
  publish(name, collection);
}

void ReplicationCoordinator::renew(NodeId node, const note::Renew& asked) {
  note::Grant grant{.granted_at = now_()};
  bool may_write = false;
  // Its clock is read later, so the lease ends no sooner here than there.
  if (catalog_->is_sure()) {
    grant.asked_at = asked.asked_at;
    leases_[node] = now_() + read_lease;
  }
  for (const auto& [name, collection] : collections_) {
    if (collection.kept_at.contains(node)) grant.kept.emplace_back(name, collection.is_strong);
    // Only a tree's collections have a meant leader, and any replica there may be given calls.
    may_write |= !collection.is_strong && collection.meant_leader &&
                 (collection.kept_at.contains(node) || collection.followers.contains(node));
  }
  hear_writer(node, asked, may_write);
  send(node, {{}, 0, std::move(grant)});
  replica_store_->advance();
}

void ReplicationCoordinator::on_down(NodeId node) {
  const bool may_read = std::ranges::any_of(collections_, [&](const auto& entry) {
    return entry.second.is_strong && entry.second.followers.contains(node);
  });
  if (const auto lease = leases_.extract(node); lease && may_read) strays_[node] = lease.mapped();
  for (auto& [name, collection] : collections_) remove({name, collection, node});
}

void ReplicationCoordinator::assign(const std::string& name, std::set<NodeId> holders,
                                    NodeId leader) {
  Collection& collection = collections_.at(name);
  collection.kept_at = std::move(holders);
  collection.meant_leader = own_if_self(leader);
  review(name, collection);
}

void ReplicationCoordinator::unassign(const std::vector<CollectionSpec>& kept) {
  for (auto& [name, collection] : collections_) {
    collection.meant_leader.reset();
    if (std::ranges::count(kept, name, &CollectionSpec::name) == 0) collection.kept_at.clear();
  }
}

bool ReplicationCoordinator::is_live_at(const std::string& name, NodeId node) const {
  const Collection& collection = collections_.at(name);
  const auto found = collection.followers.find(own_if_self(node));
  if (found == collection.followers.end() || !found->second.is_live) return false;
  return collection.is_strong || found->first == NodeId{} || is_listed(node);
}

}  // namespace sakia::impl
