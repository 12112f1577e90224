#include "actors/remote/replication_transport.hpp"

#include "actors/remote/codec.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

std::uint64_t size_of(const WriteBacklog::Entry& entry) {
  std::uint64_t size = sizeof entry;
  for (const Edits& edits : entry.edits) {
    for (const Row& row : edits.rows) size += sizeof row + row.size();
  }
  return size;
}

bool is_linked(const std::weak_ptr<Vault>& vault) {
  const auto found = vault.lock();
  return found && !found->is_cut_off();
}

}  // namespace

Vaults::Vaults(Post& post, Keeper& keeper) : post_{post}, keeper_{keeper} {
  if (!post_.options.cluster.backlog) return;
  for (WriteBacklog::Entry& entry : post_.options.cluster.backlog->take_left()) {
    last_number_ = entry.number;
    kept_size_ += size_of(entry);
    kept_[last_number_] = {std::move(entry)};
  }
}

SendNote Vaults::sender(VersionId id) {
  return [this, life = std::weak_ptr{life_}, id](NodeId to, Note note) {
    if (life.expired()) return;
    if (to != post_.options.cluster.self) return post_.send(to, {id, pack_message(note).bytes});
    post_.defer([this, to, id, note = std::move(note)] { hear(to, id, note); });
  };
}

void Vaults::connect(const std::shared_ptr<Steward>& steward, message::Open& open) {
  open.birth = steward->deposit().birth;
  for (const auto& [id, link] : links_) {
    if (link.steward.lock() == steward) return void(open.steward = id);
  }
  open.steward = VersionId{post_.draw()};
  const ClusterOptions& cluster = post_.options.cluster;
  steward->connect(
      {cluster.self, sender(open.steward), [placer = cluster.placer](NodeId from, NodeId to) {
         return placer ? placer->distance(from, to) : Duration::max();
       }});
  deliver(
      links_[open.steward] = {open.code.app, open.birth, cluster.self, steward->vault(), steward},
      kept_.begin());
}

std::shared_ptr<Vault> Vaults::follow(NodeId coordinator, const message::Open& open) {
  Link& link = links_[open.steward];
  if (is_linked(link.vault)) return link.vault.lock();
  auto vault = std::make_shared<Vault>(
      Vault::Setting{std::make_shared<Arena>(post_.options.collection_budget, post_.draw()),
                     post_.draw_range(), post_.options.now, coordinator, sender(open.steward)});
  deliver(link = {open.code.app, open.birth, coordinator, vault}, kept_.begin());
  return vault;
}

void Vaults::hear(NodeId from, VersionId id, Note note) {
  const auto found = links_.find(id);
  if (found == links_.end()) return;
  const Link& link = found->second;
  const auto* body = std::get_if<Note::ForVault>(&note.body);
  if (const auto* delivered = std::get_if<note::Delivered>(body)) return forget(delivered->number);
  if (const auto steward = link.steward.lock()) {
    steward->hear(from, std::move(note));
    keeper_.take_deliveries(link.app);
  } else if (const auto vault = link.vault.lock(); vault && body != nullptr) {
    vault->hear(from, note.collection, note.ticket, *body);
  }
}

void Vaults::on_down(NodeId peer) {
  for (const auto& [id, link] : links_) {
    if (const auto steward = link.steward.lock()) steward->on_down(peer);
    if (const auto vault = link.vault.lock(); vault && link.coordinator == peer) vault->cut_off();
  }
}

void Vaults::advance() {
  std::erase_if(links_, [](const auto& entry) { return !is_linked(entry.second.vault); });
  for (const auto& [id, link] : links_) link.vault.lock()->advance();
}

Time Vaults::next_timer() const {
  Time next = never;
  for (const auto& [id, link] : links_) {
    const auto vault = link.vault.lock();
    if (vault && link.steward.expired()) next = std::min(next, vault->next_timer());
  }
  return next;
}

bool Vaults::has_room() const {
  return post_.options.cluster.backlog && kept_size_ < limits::backlog_size;
}

void Vaults::store(const message::Open& app, std::vector<Edits> edits,
                   std::function<void(const std::string&)> done) {
  const WriteBacklog::Entry entry{++last_number_, app.code.app, app.birth, std::move(edits)};
  const auto then = [this, life = std::weak_ptr{life_}, entry,
                     done = std::move(done)](const std::string& error) {
    if (life.expired()) return;
    done(error);
    if (!error.empty()) return;
    kept_size_ += size_of(entry);
    kept_[entry.number] = {entry};
    for (const auto& [id, link] : links_) deliver(link, kept_.find(entry.number));
  };
  post_.options.cluster.backlog->store(entry, [post = post_.options.post, then](std::string error) {
    post(keep::Job{[then, error = std::move(error)] { then(error); }});
  });
}

void Vaults::deliver(const Link& link, std::map<std::uint64_t, Kept>::iterator from) {
  if (!is_linked(link.vault)) return;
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
    sent_through = link.vault;
    sender(id)(link.coordinator, {{}, 0, note::Deliver{entry.number, entry.edits}});
  }
}

void Vaults::forget(std::uint64_t number) {
  const auto gone = kept_.extract(number);
  if (!gone) return;
  kept_size_ -= size_of(gone.mapped().entry);
  post_.options.cluster.backlog->erase(number);
}

std::size_t Vaults::delivering() const {
  return kept_.empty() || !is_linked(kept_.rbegin()->second.sent_through) ? 0 : kept_.size();
}

}  // namespace sakia::impl
