#include "buckets/collections/replication_coordinator.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// The collection whose keys are the names of the `LocalWriters`. No app can name it.
const std::string local_writers_name;

}  // namespace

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
      leases_{catalog_->has_history},
      stamps_{origin} {
  for (auto& [name, table] : std::exchange(catalog_->tables, {})) {
    replica_store_->replica(name, false)->stable = std::move(table);
  }
  if (replica_store_->find(local_writers_name) == nullptr) return;
  for (const RowTable::View& row : stored(local_writers_name).sorted({})) {
    local_writers_.hear(std::string{row.key}, Time{}, now_());
  }
}

void ReplicationCoordinator::declare(const AppSpec& app) {
  for (const CollectionSpec& spec : app.collections) {
    Collection& collection = collections_[spec.name];
    Replica& own = *replica_store_->replica(spec.name, spec.is_strong);
    if (spec.is_strong && !collection.is_strong) own.stable.purge();  // It may have been eventual.
    collection.is_strong = spec.is_strong;
    if (!std::exchange(collection.is_declared, true) && !spec.is_strong) {
      collection.log.load(own.stable, now_());
      reclaim(spec.name, collection);
    }
    publish(spec.name, collection);
  }
}

void ReplicationCoordinator::publish(const std::string& name, const Collection& collection) {
  const RowTable& table = stored(name);
  CollectionState state{
      collection.is_strong,      table.count(), table.bytes(), {}, collection.election.last_leader,
      collection.election.term()};
  for (const auto& [node, follower] : collection.followers) {
    if (node != NodeId{} && follower.is_live) state.holders.push_back(node);
  }
  catalog_->publish(name, std::move(state));
  const LeaderElection& election = collection.election;
  replica_store_->set_upkeep(
      name, {collection.is_strong && !election.has_leader() && !election.has_claims(),
             !collection.is_strong && collection.log.has_removals()});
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
    const LeaderElection& election = collections_.at(each.collection).election;
    if (each.is_strong() && (!election.has_leader() || election.term() != each.term)) return {};
  }
  const ProposalId id{++last_number_};
  Proposal& proposal = proposals_[id] = {std::move(edits)};
  for (const Edits& each : proposal.edits) {
    if (!each.is_strong()) continue;
    proposal.is_strong = true;
    Collection& collection = collections_.at(each.collection);
    collection.proposal = id;
    each.rows.empty() ? retract(each.collection, collection) : prepare(each, proposal);
  }
  return id;
}

void ReplicationCoordinator::prepare(const Edits& edits, Proposal& proposal) {
  Collection& collection = collections_.at(edits.collection);
  const std::set<std::string> announced = std::exchange(collection.announced, {});
  const auto is_announced = [&](const Row& row) { return announced.contains(row.key); };
  collection.sufficient.reset();
  if (std::ranges::all_of(edits.rows, is_announced))
    collection.sufficient = collection.announcement;
  for (const auto& [node, until] : leases_.unreachable(now_()))
    proposal.awaited[{node, {}}] = until;
  for (const auto& [node, follower] : collection.followers) {
    // The leader has prepared them itself.
    if (!follower.is_live || node == collection.election.last_leader) continue;
    // A lease that is granted from now on arrives after this note.
    const auto until = leases_.of(node);
    const bool knows_keys = collection.sufficient && follower.prepared >= *collection.sufficient;
    if (until && !knows_keys) proposal.awaited[{node, edits.collection}] = *until;
    tell({edits.collection, collection, node},
         note::Prepare{static_cast<std::uint64_t>(collection.proposal), edits.rows});
  }
}

void ReplicationCoordinator::on(const Subject& about, const note::WillWrite& will_write) {
  Collection& collection = about.collection;
  if (!collection.election.has_leader() || collection.election.last_leader != about.node) return;
  collection.announced.insert(will_write.keys.begin(), will_write.keys.end());
  collection.announcement = ++last_number_;
  for (const auto& [node, follower] : collection.followers) {
    // This node's own replica takes no time to prepare.
    if (!follower.is_live || node == about.node || node == NodeId{}) continue;
    tell({about.name, collection, node}, note::Announce{collection.announcement, will_write.keys});
  }
}

void ReplicationCoordinator::retract(const std::string& name, Collection& collection) {
  if (std::exchange(collection.announced, {}).empty()) return;
  for (const auto& [node, follower] : collection.followers) {
    if (follower.is_live) tell({name, collection, node}, note::Retract{});
  }
}

bool ReplicationCoordinator::is_ready(ProposalId id) {
  Proposal& proposal = proposals_.at(id);
  if (!proposal.is_strong) return true;
  if (!catalog_->is_sure()) return false;
  const Time now = now_();
  std::erase_if(proposal.awaited, [&](const auto& entry) { return entry.second <= now; });
  return leases_.have_inherited_ended(now) && proposal.awaited.empty();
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
    collections_.at(edits.collection).log.begin_storing(edits.rows, stored(edits.collection));
  }
  std::vector<Edits> lasting = proposal.edits;
  for (Edits& edits : lasting) {
    if (!edits.is_strong()) collections_.at(edits.collection).log.add_removals(edits.rows);
  }
  std::erase_if(lasting, [](const Edits& edits) { return edits.rows.empty(); });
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
    return review_leader(edits.collection, collection);
  }
  collection.log.end_storing(edits.rows, is_stored, now_());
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
    if (!join.from_coordinator && follower.is_live && distance(node) < distance(nearest))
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
  if (const std::set<std::string>& keys = collection.announced; !keys.empty()) {
    tell(about, note::Announce{collection.announcement, {keys.begin(), keys.end()}});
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
  Collection& collection = about.collection;
  collection.followers.at(about.node).prepared = prepared.number;
  const auto found = proposals_.find(
      prepared.number == collection.sufficient ? collection.proposal : ProposalId{prepared.number});
  if (found != proposals_.end()) found->second.awaited.erase({about.node, about.name});
}

void ReplicationCoordinator::on(const Subject& about, const note::Claim& claim) {
  about.collection.election.claim({about.node, claim.validator});
  review_leader(about.name, about.collection);
}

void ReplicationCoordinator::on(const Subject& about, const note::Yield& yield) {
  Collection& collection = about.collection;
  // A leader may have prepared a commit batch that never came.
  if (collection.election.yield({about.node, yield.validator}) &&
      collection.proposal == ProposalId{}) {
    tell(about, note::Settle{false});
  }
  review_leader(about.name, collection);
}

void ReplicationCoordinator::remove(const Subject& about) {
  Collection& collection = about.collection;
  if (collection.followers.erase(about.node) == 0) return;
  collection.election.remove(about.node);
  review_leader(about.name, collection);
}

void ReplicationCoordinator::review_leader(const std::string& name, Collection& collection) {
  LeaderElection& election = collection.election;
  if (!election.has_leader() && collection.proposal == ProposalId{}) {
    retract(name, collection);
    if (!collection.followers.contains(election.last_leader)) election.last_leader = {};
    if (election.has_claims()) {
      const auto [node, validator] = election.elect(Term{++last_number_});
      tell({name, collection, node}, note::Lead{validator, election.term()});
    }
  }
  if (const auto node = election.take_recall()) tell({name, collection, *node}, note::Recall{});
  publish(name, collection);
}

void ReplicationCoordinator::renew(NodeId node, const note::Renew& asked) {
  note::Grant grant{.granted_at = now_()};
  bool may_write = false;
  // Its clock is read later, so the lease ends no sooner here than there.
  if (catalog_->is_sure()) {
    grant.asked_at = asked.asked_at;
    leases_.grant(node, now_());
  }
  for (const auto& [name, collection] : collections_) {
    if (collection.kept_at.contains(node)) grant.kept.emplace_back(name, collection.is_strong);
    // Only a tree's collections have a preferred leader, and any replica there may be given calls.
    may_write |= !collection.is_strong && collection.election.preferred &&
                 (collection.kept_at.contains(node) || collection.followers.contains(node));
  }
  hear_local_writer(node, asked, may_write);
  send(node, {{}, 0, std::move(grant)});
  replica_store_->advance();
}

void ReplicationCoordinator::on_down(NodeId node) {
  const bool may_read = std::ranges::any_of(collections_, [&](const auto& entry) {
    return entry.second.is_strong && entry.second.followers.contains(node);
  });
  leases_.on_down(node, may_read);
  for (auto& [name, collection] : collections_) remove({name, collection, node});
}

void ReplicationCoordinator::assign(const std::string& name, std::set<NodeId> holders,
                                    NodeId leader) {
  Collection& collection = collections_.at(name);
  collection.kept_at = std::move(holders);
  collection.election.preferred = own_if_self(leader);
  review_leader(name, collection);
}

void ReplicationCoordinator::unassign(const std::vector<CollectionSpec>& kept) {
  for (auto& [name, collection] : collections_) {
    collection.election.preferred.reset();
    if (std::ranges::count(kept, name, &CollectionSpec::name) == 0) collection.kept_at.clear();
  }
}

bool ReplicationCoordinator::is_live_at(const std::string& name, NodeId node) const {
  const Collection& collection = collections_.at(name);
  const auto found = collection.followers.find(own_if_self(node));
  if (found == collection.followers.end() || !found->second.is_live) return false;
  if (collection.is_strong || found->first == NodeId{}) return true;
  const Replica* listed = replica_store_->find(local_writers_name);
  return listed != nullptr && listed->stable.find(catalog_->name_of(node));
}

void ReplicationCoordinator::hear_local_writer(NodeId node, const note::Renew& asked,
                                               bool may_write) {
  if (!may_write && local_writers_.empty()) return;
  const std::string name = catalog_->name_of(node);
  if (name.empty() || (!may_write && !local_writers_.contains(name))) return;
  if (local_writers_.hear(name, asked.granted_at, now_())) list_local_writer(name, true);
  for (auto& [each, collection] : collections_) reclaim(each, collection);
}

void ReplicationCoordinator::list_local_writer(const std::string& node, bool is_listed) {
  collections_.try_emplace(local_writers_name);
  const Stamp seen = replica_store_->replica(local_writers_name, false)->stable.newest();
  const Row row{node, is_listed ? std::make_shared<std::string>() : nullptr,
                stamps_.next(now_(), seen)};
  const ProposalId id{++last_number_};
  proposals_[id].edits = {{local_writers_name, {row}}};
  deliveries.push_back(id);
}

void ReplicationCoordinator::reclaim(const std::string& name, Collection& collection) {
  // A copy that is under way may still bring a row as it was before it was erased.
  const auto is_copying = [](const auto& entry) { return !entry.second.is_live; };
  if (!collection.log.has_tombstones() || std::ranges::any_of(collection.followers, is_copying))
    return;
  for (const std::string& node : local_writers_.take_expired(now_()))
    list_local_writer(node, false);
  const note::Forget forget{collection.log.reclaim(stored(name), local_writers_.horizon())};
  if (forget.rows.empty()) return;
  for (const auto& [node, follower] : collection.followers) tell({name, collection, node}, forget);
  publish(name, collection);
}

}  // namespace sakia::impl
