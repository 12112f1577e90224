#include "actors/remote/replication_transport.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// While any app has collections, a turn comes this often. The router notices a new tree in it.
constexpr Duration link_tidying_pause = std::chrono::seconds{1};

std::uint64_t size_of(const WriteBacklog::Entry& entry) {
  std::uint64_t size = sizeof entry;
  for (const Edits& edits : entry.edits) {
    for (const Row& row : edits.rows) size += sizeof row + row.size();
  }
  return size;
}

bool is_linked(const std::weak_ptr<ReplicaStore>& replica_store) {
  const auto found = replica_store.lock();
  return found && !found->is_cut_off();
}

}  // namespace

ReplicationTransport::ReplicationTransport(PeerOutbox& outbox,
                                           CheckpointCoordinator& checkpoint_coordinator)
    : outbox_{outbox}, checkpoint_coordinator_{checkpoint_coordinator} {
  if (!outbox_.options.cluster.backlog) return;
  for (WriteBacklog::Entry& entry : outbox_.options.cluster.backlog->take_left()) {
    last_number_ = entry.number;
    kept_size_ += size_of(entry);
    kept_[last_number_] = {std::move(entry)};
  }
}

SendNote ReplicationTransport::sender(VersionId id) {
  return [this, life = std::weak_ptr{life_}, id](NodeId to, Note note) {
    if (life.expired()) return;
    if (to != outbox_.options.cluster.self) return outbox_.send(to, {std::move(note), {id}});
    outbox_.defer([this, to, id, note = std::move(note)] { hear(to, id, note); });
  };
}

void ReplicationTransport::connect(const std::shared_ptr<ReplicationCoordinator>& replication,
                                   message::Open& open) {
  open.birth = replication->catalog().birth;
  for (const auto& [id, link] : links_) {
    if (link.replication.lock() == replication) return void(open.replication = id);
  }
  open.replication = VersionId{outbox_.draw()};
  const ClusterOptions& cluster = outbox_.options.cluster;
  replication->connect(
      {cluster.self, sender(open.replication), [placer = cluster.placer](NodeId from, NodeId to) {
         return placer ? placer->distance(from, to) : Duration::max();
       }});
  deliver(links_[open.replication] = {open.code.app, open.birth, cluster.self,
                                      replication->replica_store(), replication},
          kept_.begin());
}

std::shared_ptr<ReplicaStore> ReplicationTransport::follow(NodeId coordinator,
                                                           const message::Open& open) {
  Link& link = links_[open.replication];
  if (is_linked(link.replica_store)) return link.replica_store.lock();
  auto replica_store = std::make_shared<ReplicaStore>(ReplicaStore::Setting{
      std::make_shared<Arena>(outbox_.options.collection_budget), outbox_.draw_range(),
      outbox_.options.now, coordinator, sender(open.replication)});
  deliver(link = {open.code.app, open.birth, coordinator, replica_store}, kept_.begin());
  renewals_.set(open.replication, replica_store->next_timer());
  return replica_store;
}

void ReplicationTransport::hear(NodeId from, VersionId id, Note note) {
  const auto found = links_.find(id);
  if (found == links_.end() || !is_linked(found->second.replica_store)) return;
  const Link& link = found->second;
  const auto* body = std::get_if<Note::ForReplicaStore>(&note.body);
  if (const auto* delivered = std::get_if<note::Delivered>(body)) return forget(delivered->number);
  if (const auto replication = link.replication.lock()) {
    replication->hear(from, std::move(note));
    checkpoint_coordinator_.take_deliveries(link.app);
  } else if (const auto replica_store = link.replica_store.lock();
             replica_store && body != nullptr) {
    replica_store->hear(from, note.collection, note.ticket, *body);
  }
}

void ReplicationTransport::on_down(NodeId peer) {
  for (const auto& [id, link] : links_) {
    if (const auto replication = link.replication.lock()) replication->on_down(peer);
    if (const auto replica_store = link.replica_store.lock();
        replica_store && link.coordinator == peer)
      replica_store->cut_off();
  }
}

void ReplicationTransport::advance() {
  const Time now = outbox_.now();
  for (const VersionId id : renewals_.take_due(now)) {
    const auto found = links_.find(id);
    if (found == links_.end() || !is_linked(found->second.replica_store)) continue;
    const auto replica_store = found->second.replica_store.lock();
    replica_store->advance();
    renewals_.set(id, replica_store->next_timer());
  }
  if (now < next_tidying_) return;
  next_tidying_ = now + link_tidying_pause;
  std::erase_if(links_, [](const auto& entry) { return !is_linked(entry.second.replica_store); });
  for (const auto& [id, link] : links_) link.replica_store.lock()->advance();
}

bool ReplicationTransport::has_room() const {
  return outbox_.options.cluster.backlog && kept_size_ < limits::backlog_size;
}

void ReplicationTransport::store(const message::Open& app, std::vector<Edits> edits,
                                 std::function<void(const std::string&)> done) {
  const WriteBacklog::Entry entry{++last_number_, app.code.app, app.birth, std::move(edits)};
  const auto then = [this, life = std::weak_ptr{life_}, entry,
                     done = std::move(done)](const std::string& error) {
    if (life.expired()) return;
    done(error);
    if (!error.empty()) return;
    kept_size_ += size_of(entry);
    kept_[entry.number] = {entry};
    for (const auto& [id, link] : links_) {
      if (link.app == entry.app) deliver(link, kept_.find(entry.number));
    }
  };
  outbox_.options.cluster.backlog->store(
      entry, [post = outbox_.options.post, then](std::string error) {
        post(to_coordinator::Job{[then, error = std::move(error)] { then(error); }});
      });
}

void ReplicationTransport::deliver(const Link& link, std::map<std::uint64_t, Kept>::iterator from) {
  if (!is_linked(link.replica_store)) return;
  const auto id =
      std::ranges::find(links_, &link, [](auto& entry) { return &entry.second; })->first;
  while (from != kept_.end()) {
    auto& [entry, sent_through] = (from++)->second;
    if (entry.app != link.app || entry.birth > link.birth) continue;
    if (entry.birth < link.birth) {
      forget(entry.number);  // Its app has been deleted.
      continue;
    }
    // Another may have it too, but that may be a coordinator that has been replaced.
    sent_through = link.replica_store;
    sender(id)(link.coordinator, {{}, 0, note::Deliver{entry.number, entry.edits}});
  }
}

void ReplicationTransport::forget(std::uint64_t number) {
  const auto gone = kept_.extract(number);
  if (!gone) return;
  kept_size_ -= size_of(gone.mapped().entry);
  outbox_.options.cluster.backlog->erase(number);
}

std::size_t ReplicationTransport::delivering() const {
  return kept_.empty() || !is_linked(kept_.rbegin()->second.sent_through) ? 0 : kept_.size();
}

}  // namespace sakia::impl
