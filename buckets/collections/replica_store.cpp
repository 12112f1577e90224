#include "buckets/collections/replica_store.hpp"

#include "core/limits.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration renewal_pause = read_lease / 4;
/// The replication coordinator's clock may run up to 2% faster.
constexpr Duration trusted_lease = read_lease - read_lease / 50;
/// A copy that has got no chunk for so long starts again, from the replication coordinator.
constexpr Duration chunk_patience = std::chrono::seconds{5};
/// Small enough not to hold up the notes behind it on a slow link.
constexpr std::size_t copy_part_size = 512 * limits::kib;

}  // namespace

ReplicaStore::~ReplicaStore() {
  for (const auto& [name, replica] : replicas_)
    tell_coordinator(name, replica->ticket, note::Leave{});
}

void ReplicaStore::tell_coordinator(const std::string& name, std::uint64_t ticket,
                                    Note::ForReplicationCoordinator body) const {
  if (!is_cut_off()) setting_.send(setting_.coordinator, {name, ticket, std::move(body)});
}

void ReplicaStore::notify(const Replica* changed) const {
  for (Listener* listener : listeners_) listener->on_change(changed);
}

const std::shared_ptr<Replica>& ReplicaStore::replica(const std::string& name, bool is_strong) {
  std::shared_ptr<Replica>& found = replicas_[name];
  if (!found) {
    found = std::make_shared<Replica>(RowTable{setting_.arena});
    found->is_live = setting_.is_sure != nullptr;
    if (!found->is_live) join(name, *found, false);
  } else if (found->is_live && !setting_.is_sure) {
    found->used_at = setting_.now();
  }
  found->is_strong = is_strong;
  return found;
}

const Replica* ReplicaStore::find(const std::string& name) const {
  const auto found = replicas_.find(name);
  return found != replicas_.end() && found->second->is_live ? found->second.get() : nullptr;
}

void ReplicaStore::join(const std::string& name, Replica& replica, bool from_coordinator) {
  replica.stable = RowTable{setting_.arena};
  replica.ticket = ++last_id_;
  replica.used_at = setting_.now();
  tell_coordinator(name, replica.ticket, note::Join{from_coordinator});
}

ReadLease ReplicaStore::lease() const {
  return is_cut_off() ? ReadLease{} : ReadLease{lease_until_, setting_.is_sure};
}

void ReplicaStore::claim(const std::string& name, ValidatorId validator) {
  tell_coordinator(name, replicas_.at(name)->ticket, note::Claim{validator});
}

void ReplicaStore::yield(const std::string& name, ValidatorId validator) {
  Replica& replica = *replicas_.at(name);
  if (replica.lead && replica.lead->validator == validator) replica.lead.reset();
  tell_coordinator(name, replica.ticket, note::Yield{validator});
}

void ReplicaStore::prepare(const std::string& name, RowTable draft) {
  Replica& replica = *replicas_.at(name);
  replica.prepared = std::move(draft);
  notify(&replica);
}

void ReplicaStore::announce(const std::string& name, std::vector<std::string> keys) {
  tell_coordinator(name, replicas_.at(name)->ticket, note::WillWrite{std::move(keys)});
}

void ReplicaStore::set_upkeep(const std::string& name, Upkeep upkeep) {
  Replica& replica = *replicas_.at(name);
  if (std::exchange(replica.upkeep, upkeep) != upkeep) notify(&replica);
}

void ReplicaStore::merge(const Edits& edits) {
  const auto found = replicas_.find(edits.collection);
  if (found == replicas_.end()) return;
  for (const Row& row : edits.rows) found->second->stable.merge(row);
  notify(found->second.get());
}

void ReplicaStore::hear(NodeId from, const std::string& name, std::uint64_t ticket,
                        const Note::ForReplicaStore& body) {
  if (is_cut_off()) return;
  if (const auto* grant = std::get_if<note::Grant>(&body)) return on(*grant);
  if (const auto* asked = std::get_if<note::Supply>(&body)) {
    const Replica* source = find(name);
    if (source == nullptr) return;
    return supply(
        name,
        supplies_.emplace(std::pair{asked->to, ticket}, Supply{RowTable::Cursor{source->stable}})
            .first);
  }
  if (std::holds_alternative<note::More>(body)) return supply(name, supplies_.find({from, ticket}));
  const auto found = replicas_.find(name);
  if (found == replicas_.end() || found->second->ticket != ticket) return;
  std::visit([&, this](const auto& which) { this->on({name, *found->second, from}, which); }, body);
  notify(found->second.get());
  // Only after the listeners have heard, since the write may be answered once this is sent.
  if (const auto* prepare = std::get_if<note::Prepare>(&body)) {
    tell_coordinator(name, ticket, note::Prepared{prepare->proposal});
  } else if (const auto* announce = std::get_if<note::Announce>(&body)) {
    tell_coordinator(name, ticket, note::Prepared{announce->number});
  }
}

void ReplicaStore::supply(const std::string& name, Supplies::iterator next) {
  if (next == supplies_.end()) return;
  const auto [to, ticket] = next->first;
  Supply& copy = next->second;
  note::Chunk chunk{copy.rest.take(copy_part_size), copy.rest.is_done()};
  copy.asked_at = setting_.now();
  if (chunk.is_last) supplies_.erase(next);
  setting_.send(to, {name, ticket, std::move(chunk)});
}

void ReplicaStore::on(const Subject& about, const note::Chunk& chunk) {
  Replica& replica = about.replica;
  for (const Row& row : chunk.rows) {
    // What a strong replica has from the replication coordinator is later than any chunk.
    if (!replica.is_strong || replica.stable.stamp_of(row.key) == Stamp{})
      replica.stable.merge(row);
  }
  replica.used_at = setting_.now();
  if (chunk.is_last) return tell_coordinator(about.name, replica.ticket, note::Synced{});
  setting_.send(about.from, {about.name, replica.ticket, note::More{}});
}

void ReplicaStore::on(const Subject& about, const note::Rows& stored) {
  RowTable& table = about.replica.stable;
  for (const Row& row : stored.rows) about.replica.is_strong ? table.set(row) : table.merge(row);
}

void ReplicaStore::on(const Subject& about, const note::Forget& forget) {
  RowTable& table = about.replica.stable;
  for (const Row& row : forget.rows) {
    if (table.stamp_of(row.key) == row.stamp) table.apply(row);
  }
}

void ReplicaStore::on(const Subject& about, const note::Live& /*live*/) {
  Replica& replica = about.replica;
  replica.is_live = true;
  if (!replica.is_strong) return;
  replica.stable.purge();
  if (replica.prepared) replica.prepared->purge();
}

void ReplicaStore::on(const Subject& about, const note::Prepare& prepare) {
  RowTable& next = about.replica.prepared.emplace(about.replica.stable);
  for (const Row& row : prepare.rows) next.apply(row);
  about.replica.announced.reset();
}

void ReplicaStore::on(const Subject& about, const note::Announce& announce) {
  std::optional<RowTable>& table = about.replica.announced;
  if (!table) table.emplace(setting_.arena);
  const auto nothing = std::make_shared<const std::string>();
  for (const std::string& key : announce.keys) table->set({key, nothing});
}

void ReplicaStore::on(const Subject& about, const note::Retract& /*retract*/) {
  if (std::exchange(about.replica.announced, {})) ++about.replica.settled;
}

void ReplicaStore::on(const Subject& about, const note::Settle& settle) {
  Replica& replica = about.replica;
  if (!replica.prepared) return;
  if (settle.is_stored) replica.stable = std::move(*replica.prepared);
  replica.prepared.reset();
  ++replica.settled;
}

void ReplicaStore::on(const Subject& about, const note::Lead& lead) {
  about.replica.lead = {lead.validator, lead.term};
}

void ReplicaStore::on(const Subject& about, const note::Recall& /*recall*/) {
  if (about.replica.lead) about.replica.lead->is_recalled = true;
}

void ReplicaStore::on(const note::Grant& grant) {
  granted_at_ = grant.granted_at;
  if (grant.asked_at) lease_until_ = *grant.asked_at + trusted_lease;
  for (const auto& [name, each] : replicas_) each->is_kept = false;
  for (const auto& [name, is_strong] : grant.kept) replica(name, is_strong)->is_kept = true;
  if (grant.asked_at) notify(nullptr);
}

void ReplicaStore::advance() {
  const Time now = setting_.now();
  std::erase_if(supplies_, [&](const auto& entry) {
    return entry.second.asked_at + 2 * chunk_patience < now;
  });
  if (setting_.is_sure || now < next_timer()) return;
  renew_at_ = now + renewal_pause;
  tell_coordinator({}, 0, note::Renew{now, granted_at_});
  std::erase_if(replicas_, [&](const auto& entry) {
    const auto& [name, held] = entry;
    const bool is_wanted = held->is_kept || held.use_count() > 1;
    if (now < held->used_at + (held->is_live ? replica_idle_time : chunk_patience)) return false;
    if (is_wanted && held->is_live) return false;
    tell_coordinator(name, held->ticket, note::Leave{});
    held->prepared.reset();
    held->announced.reset();
    if (is_wanted) join(name, *held, true);
    return !is_wanted;
  });
}

void ReplicaStore::cut_off() {
  setting_.send = nullptr;
  supplies_.clear();
  notify(nullptr);
}

}  // namespace sakia::impl
