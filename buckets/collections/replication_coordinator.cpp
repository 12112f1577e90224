// A replication coordinator's way with writes.
#include "buckets/collections/replication_coordinator.hpp"

#include <algorithm>

namespace sakia::impl {

ReplicationCoordinator::ReplicationCoordinator(std::shared_ptr<CollectionCatalog> catalog,
                                               std::uint64_t origin, std::function<Time()> now)
    : catalog_{std::move(catalog)},
      now_{std::move(now)},
      replica_store_{std::make_shared<ReplicaStore>(ReplicaStore::Setting{
          catalog_->arena, origin, now_, NodeId{},
          [this](NodeId to, Note note) {
            to == NodeId{} ? hear(to, std::move(note)) : send(to, std::move(note));
          },
          catalog_->is_sure})},
      inherited_until_{catalog_->has_history ? never : Time{}} {
  for (auto& [name, table] : std::exchange(catalog_->tables, {})) {
    replica_store_->replica(name, false)->stable = std::move(table);
  }
  read_writers();
}

void ReplicationCoordinator::declare(const AppSpec& app) {
  for (const CollectionSpec& spec : app.collections) {
    Collection& collection = collections_[spec.name];
    Replica& own = *replica_store_->replica(spec.name, spec.is_strong);
    if (spec.is_strong && !collection.is_strong) own.stable.purge();  // It may have been eventual.
    collection.is_strong = spec.is_strong;
    if (!std::exchange(collection.is_declared, true) && !spec.is_strong) {
      for (Row& row : own.stable.erased()) collection.erased.emplace_back(now_(), std::move(row));
      reclaim(spec.name, collection);
    }
    publish(spec.name, collection);
  }
}

void ReplicationCoordinator::publish(const std::string& name, const Collection& collection) {
  const RowTable& table = replica_store_->find(name)->stable;
  CollectionState state{collection.is_strong,   table.count(),  table.bytes(), {},
                        collection.last_leader, collection.term};
  for (const auto& [node, follower] : collection.followers) {
    if (node != NodeId{} && follower.is_live) state.holders.push_back(node);
  }
  catalog_->publish(name, std::move(state));
}

void ReplicationCoordinator::send(NodeId to, Note note) {
  if (to != NodeId{}) return links_.send(to, std::move(note));
  replica_store_->hear(to, note.collection, note.ticket,
                       std::get<Note::ForReplicaStore>(note.body));
}

void ReplicationCoordinator::tell(const Subject& about, Note::ForReplicaStore body) {
  const auto found = about.collection.followers.find(about.node);
  if (found == about.collection.followers.end()) return;
  send(about.node, {about.name, found->second.ticket, std::move(body)});
}

std::optional<ProposalId> ReplicationCoordinator::propose(std::vector<Edits> edits) {
  for (const Edits& each : edits) {
    const Collection& collection = collections_.at(each.collection);
    if (each.is_strong() && (!collection.leader || collection.term != each.term)) return {};
  }
  const ProposalId id{++last_number_};
  Proposal& proposal = proposals_[id] = {std::move(edits)};
  for (const Edits& each : proposal.edits) {
    if (!each.is_strong()) continue;
    proposal.is_strong = true;
    collections_.at(each.collection).proposal = id;
    if (!each.rows.empty()) prepare(each, proposal);
  }
  return id;
}

void ReplicationCoordinator::prepare(const Edits& edits, Proposal& proposal) {
  Collection& collection = collections_.at(edits.collection);
  const Time now = now_();
  std::erase_if(strays_, [&](const auto& stray) { return stray.second <= now; });
  for (const auto& [node, until] : strays_) proposal.awaited[{node, {}}] = until;
  for (const auto& [node, follower] : collection.followers) {
    // The leader has prepared them itself.
    if (!follower.is_live || node == collection.last_leader) continue;
    // A lease that is granted from now on arrives after this note.
    const auto lease = leases_.find(node);
    if (lease != leases_.end()) proposal.awaited[{node, edits.collection}] = lease->second;
    tell({edits.collection, collection, node},
         note::Prepare{static_cast<std::uint64_t>(collection.proposal), edits.rows});
  }
}

bool ReplicationCoordinator::is_ready(ProposalId id) {
  Proposal& proposal = proposals_.at(id);
  if (!proposal.is_strong) return true;
  if (!catalog_->is_sure()) return false;
  const Time now = now_();
  if (inherited_until_ == never) inherited_until_ = now + read_lease;
  std::erase_if(proposal.awaited, [&](const auto& entry) { return entry.second <= now; });
  return proposal.awaited.empty() && inherited_until_ <= now;
}

Time ReplicationCoordinator::next_timer() const {
  constexpr Duration pause = std::chrono::milliseconds{10};
  const bool is_waiting =
      std::ranges::any_of(proposals_, [](const auto& entry) { return !entry.second.is_released; });
  return is_waiting ? now_() + pause : never;
}

std::vector<Edits> ReplicationCoordinator::release(ProposalId id) {
  Proposal& proposal = proposals_.at(id);
  proposal.is_released = true;
  for (Edits& edits : proposal.edits) {
    if (edits.is_strong()) continue;
    const RowTable& stored = replica_store_->find(edits.collection)->stable;
    std::erase_if(edits.rows,
                  [&](const Row& row) { return row.stamp <= stored.stamp_of(row.key); });
    // A row that loses to one on its way must not count as stored before that is.
    for (Row& row : edits.rows) {
      Row& latest = collections_.at(edits.collection).storing[row.key];
      latest.stamp < row.stamp ? latest = row : row = latest;
    }
  }
  std::vector<Edits> lasting = proposal.edits;
  std::erase_if(lasting, [](const Edits& edits) { return edits.rows.empty(); });
  for (Edits& edits : lasting) {
    if (!edits.is_strong()) add_forgotten(edits);
  }
  return lasting;
}

void ReplicationCoordinator::settle(ProposalId id, bool is_stored) {
  const auto found = proposals_.extract(id);
  if (!found) return;
  const Proposal& proposal = found.mapped();
  for (const Edits& edits : proposal.edits) settle(edits, is_stored);
  if (!proposal.delivery) return;
  send(proposal.delivery->first, {{}, 0, note::Delivered{proposal.delivery->second}});
}

void ReplicationCoordinator::settle(const Edits& edits, bool is_stored) {
  Collection& collection = collections_.at(edits.collection);
  for (const auto& [node, follower] : collection.followers) {
    if (edits.rows.empty()) break;
    const Subject about{edits.collection, collection, node};
    if (edits.is_strong() && follower.is_live) {
      tell(about, note::Settle{is_stored});
    } else if (is_stored) {
      tell(about, note::Rows{edits.rows});
    }
  }
  if (edits.is_strong()) {
    collection.proposal = {};
    return review(edits.collection, collection);
  }
  for (const Row& row : edits.rows) {
    const auto found = collection.storing.find(row.key);
    if (found != collection.storing.end() && found->second.stamp == row.stamp) {
      collection.storing.erase(found);
    }
    if (is_stored && !row.value) collection.erased.emplace_back(now_(), row);
  }
  reclaim(edits.collection, collection);
  publish(edits.collection, collection);
}

void ReplicationCoordinator::take(NodeId from, note::Deliver& delivered) {
  for (const Edits& edits : delivered.edits) {
    // A deploy may have dropped it since.
    if (collections_.try_emplace(edits.collection).second)
      replica_store_->replica(edits.collection, false);
  }
  // Or even have brought it back as a strong one, which takes no writes but its leader's.
  std::erase_if(delivered.edits,
                [&](const Edits& edits) { return collections_.at(edits.collection).is_strong; });
  const ProposalId id{++last_number_};
  proposals_[id] = {.edits = std::move(delivered.edits), .delivery = {{from, delivered.number}}};
  deliveries.push_back(id);
}

}  // namespace sakia::impl
