// How a replication coordinator lets go of the erased rows of eventual collections.
//
// An erased row is kept so that an older write, which was answered before the erasure, cannot bring
// the key back. Only a node of a tree answers a write before the replication coordinator has it.
// Such a node is listed in the store before it gets any call, and sends all its writes ahead of
// each `Renew`. So a row may go once every listed node has renewed since it was erased. With no
// such node, it goes at once.
#include "buckets/collections/replication_coordinator.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// The collection whose keys are the listed nodes' names. No app can name it.
const std::string writers_collection;
/// A node that crashes sends again what it had delivered so shortly before.
constexpr Duration redelivery_time = std::chrono::seconds{2};
/// A listed node that is silent for so long is taken to be gone for good.
constexpr Duration writer_patience = std::chrono::days{7};
/// Of the erasures that join a write, besides as many as it has rows.
constexpr std::size_t extra_erasures = 10'000;

}  // namespace

void ReplicationCoordinator::read_writers() {
  const Replica* listed = replica_store_->find(writers_collection);
  if (listed == nullptr) return;
  for (const RowTable::View& row : listed->stable.sorted({})) {
    writers_[std::string{row.key}].heard_at = now_();
  }
}

bool ReplicationCoordinator::is_listed(NodeId node) const {
  const Replica* listed = replica_store_->find(writers_collection);
  return listed != nullptr && listed->stable.find(catalog_->name_of(node));
}

void ReplicationCoordinator::list_writer(const std::string& node, bool is_listed) {
  collections_.try_emplace(writers_collection);
  const Stamp stamp =
      replica_store_->stamp(replica_store_->replica(writers_collection, false)->stable.newest());
  const ProposalId id{++last_number_};
  proposals_[id].edits = {
      {writers_collection, {{node, is_listed ? std::make_shared<std::string>() : nullptr, stamp}}}};
  deliveries.push_back(id);
}

void ReplicationCoordinator::hear_writer(NodeId node, const note::Renew& asked, bool may_write) {
  if (!may_write && writers_.empty()) return;
  const std::string name = catalog_->name_of(node);
  if (name.empty() || (!may_write && !writers_.contains(name))) return;
  const auto [writer, is_new] = writers_.try_emplace(name);
  if (is_new) list_writer(name, true);
  writer->second = {now_(), std::max(writer->second.delivered_until, asked.granted_at)};
  for (auto& [each, collection] : collections_) reclaim(each, collection);
}

Time ReplicationCoordinator::reclaimable_until() {
  Time until = never;
  std::erase_if(writers_, [&](const auto& entry) {
    const bool is_gone = entry.second.heard_at + writer_patience < now_();
    if (is_gone) list_writer(entry.first, false);
    if (!is_gone) until = std::min(until, entry.second.delivered_until - redelivery_time);
    return is_gone;
  });
  return until;
}

void ReplicationCoordinator::reclaim(const std::string& name, Collection& collection) {
  // A copy that is under way may still bring a row as it was before it was erased.
  const auto is_copying = [](const auto& entry) { return !entry.second.is_live; };
  if (collection.erased.empty() || std::ranges::any_of(collection.followers, is_copying)) return;
  const RowTable& stored = replica_store_->find(name)->stable;
  note::Forget forget;
  for (const Time until = reclaimable_until();
       !collection.erased.empty() && collection.erased.front().first < until;
       collection.erased.pop_front()) {
    Row& row = collection.erased.front().second;
    if (stored.stamp_of(row.key) != row.stamp || collection.storing.contains(row.key)) continue;
    collection.forgotten.insert(row.key);
    forget.rows.push_back(std::move(row));
  }
  if (forget.rows.empty()) return;
  for (const auto& [node, follower] : collection.followers) tell({name, collection, node}, forget);
}

void ReplicationCoordinator::add_forgotten(Edits& edits) {
  std::set<std::string>& forgotten = collections_.at(edits.collection).forgotten;
  for (const Row& row : edits.rows) forgotten.erase(row.key);
  for (std::size_t left = edits.rows.size() + extra_erasures; left > 0 && !forgotten.empty();
       --left) {
    edits.rows.push_back({std::move(forgotten.extract(forgotten.begin()).value())});
  }
}

}  // namespace sakia::impl
