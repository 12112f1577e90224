#include "actors/partitions/node_followers.hpp"

#include "core/log.hpp"
#include "core/text.hpp"

#include <chrono>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

void NodeFollowers::see(const AppStoragePtr& storage, const Claims& claims) {
  if (storage->is_closed || (claims.empty() && storage->others.empty())) return;
  OfApp& known = by_storage_[storage.get()];
  const std::vector<PartitionId> orphans = known.roster.see(claims, storage->others);
  const ServedAppPtr app = apps_.find(storage->app);
  for (const PartitionId id : storage->others) {
    Partition& partition = known.partitions[id];
    if (partition.app != app) relink(partition, app, app ? link_to(storage, claims, id) : nullptr);
  }
  for (const PartitionId id : orphans) {
    followers_.on_lost(app, id, never);
    context_.strand.spawn(adopt(storage, id));
  }
  if (!is_ticking_) tick();
}

void NodeFollowers::forget(const AppStorage& storage) {
  auto gone = by_storage_.extract(&storage);
  if (!gone) return;
  for (auto& [id, partition] : gone.mapped().partitions) relink(partition, nullptr, nullptr);
}

std::shared_ptr<RemoteFollower> NodeFollowers::link_to(const AppStoragePtr& storage,
                                                       const Claims& claims, PartitionId id) const {
  RemoteFollower::Home home{storage->epoch, uptime, [storage] { return storage->is_sure(); },
                            [&strand = context_.strand](auto job) { strand.post(std::move(job)); }};
  const NodeId node = claims.contains(id) ? claims.at(id) : NodeId{};
  return std::make_shared<RemoteFollower>(std::move(home), carrier_, node, id);
}

void NodeFollowers::relink(Partition& partition, const ServedAppPtr& app,
                           std::shared_ptr<RemoteFollower> link) {
  if (partition.link) followers_.remove(*partition.app, *partition.link);
  partition.app = app;
  partition.link = std::move(link);
  if (partition.link) followers_.add(*app, *partition.link);
}

void NodeFollowers::tick() {
  const bool is_time_to_write = uptime() >= next_write_;
  if (is_time_to_write) next_write_ = uptime() + std::chrono::seconds{1};
  std::vector<std::string> followed;
  for (const auto& [storage, known] : by_storage_) {
    if (known.partitions.empty()) continue;
    storage->journal.note_others_writes();
    followed.push_back(storage->app);
    if (!is_time_to_write) continue;
    // Only a write shows a home with no calls of its own that it reads from a former primary.
    storage->journal.add(storage->bare_entry());
  }
  is_ticking_ = !followed.empty() && !context_.is_stopping();
  if (!is_ticking_) return;
  for (const std::string& app : followed) followers_.on_change(app);
  context_.strand.after(limits::exchange_pause, [this] { tick(); });
}

Async<> NodeFollowers::adopt(AppStoragePtr storage, PartitionId partition) {
  for (std::string last_trouble; !storage->is_closed && !context_.is_stopping();) {
    try {
      co_await context_.strand.run(
          context_.readers, [&] { context_.cluster->close_partition(storage->app, partition); });
      // A follower that etcd has lost answers for so long after its last write.
      co_await context_.strand.sleep(limits::confirmed_time);
      const TurnQueue::Turn held = co_await updater_.turn();
      co_await resume(storage, partition);
      co_return;
    } catch (const std::exception& error) {
      const std::string trouble = error.what();
      if (std::exchange(last_trouble, trouble) != trouble) {
        log(LogLevel::warn, "cannot adopt a follower's requests yet: " + trouble, {storage->app});
      }
    }
    co_await context_.strand.sleep(std::chrono::milliseconds{250});
  }
}

Async<> NodeFollowers::resume(const AppStoragePtr& storage, PartitionId partition) {
  if (storage->is_closed) co_return;
  std::vector<DetachedCall> calls;
  co_await context_.strand.run(context_.admin, [&] { calls = outbox_.read(*storage, partition); });
  // One that cannot be loaded resumes all when it can.
  const ServedAppPtr app = apps_.find(storage->app);
  std::size_t count = 0;
  if (app && app->current) count = co_await resume_requests(app, partition);
  if (storage->is_closed) co_return;
  outbox_.start(storage, calls);
  OfApp& known = by_storage_.at(storage.get());
  known.roster.on_adopted(partition, storage->others);
  auto gone = known.partitions.extract(partition);
  relink(gone.mapped(), nullptr, nullptr);
  followers_.on_lost(app, partition, context_.now() + limits::time_to_stop);
  log(LogLevel::info, "adopted a follower's partition, with " + counted(count, "request"),
      {storage->app});
}

Async<std::size_t> NodeFollowers::resume_requests(ServedAppPtr app, PartitionId partition) {
  const std::set<RequestId> in_memory = requests_.ids_of(*app);
  const std::vector<VersionPtr> versions = app->versions;
  const ServedVersion* current = app->current.get();
  UnloadedVersions unloaded = app->unloaded;
  const auto choose = [&](const RequestHead& head) -> const ServedVersion* {
    if (!StoredRequests::is_with_its_partition(head)) return nullptr;
    if (in_memory.contains(head.summary.id)) return nullptr;
    return StoredRequests::version_of(head, versions, current, unloaded);
  };
  StoredRequests::Resumable found;
  co_await context_.strand.run(
      context_.admin, [&] { found = StoredRequests::read_running(*app, choose, partition); });
  for (auto& [hash, version] : app->unloaded) version.requests = unloaded[hash].requests;
  const std::size_t count = found.size();
  stored_.resume(std::move(found), context_.now() + limits::time_to_stop);
  co_return count;
}

}  // namespace sakia::impl
