#include "actors/deploys/version_reloader.hpp"

#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {

Async<> VersionReloader::try_now(ServedAppPtr app) {
  const UnloadedVersions unloaded = app->unloaded;
  for (const auto& entry : unloaded) {
    if (context_.phase != ServicePhase::serving) co_return;
    try {
      co_await reload(app, entry.second.stored);
    } catch (const std::exception& error) {
      const auto left = app->unloaded.find(entry.first);
      if (left != app->unloaded.end()) left->second.error = error.what();
    }
  }
}

void VersionReloader::keep_trying(const std::weak_ptr<ServedApp>& app, Duration pause) {
  if (context_.phase != ServicePhase::serving) return;
  context_.strand.after(pause, [this, weak = app, pause] {
    const ServedAppPtr alive = weak.lock();
    if (!alive || alive->is_deleted || alive->unloaded.empty()) return;
    context_.strand.spawn(try_and_repeat(alive, pause));
  });
}

Async<> VersionReloader::try_and_repeat(ServedAppPtr app, Duration pause) {
  co_await try_now(app);
  keep_trying(app, std::min(2 * pause, limits::reload_pause));
}

Async<> VersionReloader::reload(const ServedAppPtr& app, const StoredVersion& stored) {
  TurnQueue::Turn held = co_await updater_.turn();
  VersionPtr version = app->current;
  std::vector<VersionPtr> fresh;
  if (!version || version->stored.hash != stored.hash) {
    version.reset();
    held.reset();
    version = co_await loader_.load(app->name(), stored, context_.builders);
    fresh.push_back(version);
    held = co_await updater_.turn();
  }
  StoredRequests::Resumable requests;
  co_await loader_.unload_on_failure(read_waiting(app, stored.hash, *version, requests), fresh);
  if (fresh.empty()) {
    UnloadedVersion& replaced = app->unloaded.at(stored.hash);
    replaced.error.clear();
    replaced.requests = 0;
    replaced.may_have_other_work = false;
  } else {
    app->unloaded.erase(stored.hash);
    updater_.install(app, app->record(), fresh);
  }
  stored_.resume(std::move(requests));
  log(LogLevel::info, "the requests of the version " + stored.hash + " go on", {app->name()});
  co_await updater_.drop_needless_versions(*app);
}

Async<> VersionReloader::read_waiting(const ServedAppPtr& app, const std::string& hash,
                                      const ServedVersion& version,
                                      StoredRequests::Resumable& found) {
  if (app->is_gone() || !app->unloaded.contains(hash)) throw Error{"it is no longer needed"};
  if (!version.app) co_await loader_.open_collections(app, version, context_.admin);
  // These run already. No waiting request can join them while this coroutine has the turn.
  const std::set<RequestId> in_memory = requests_.ids_of(*app);
  const std::set<PartitionId> others = app->storage->others;
  std::set<std::uint64_t> loaded;
  for (const VersionPtr& one : app->versions) loaded.insert(one->stored.number);
  co_await context_.strand.run(context_.admin, [&] {
    found = StoredRequests::read_running(*app, [&](const RequestHead& head) {
      const bool runs = loaded.contains(head.deployment) || in_memory.contains(head.summary.id) ||
                        StoredRequests::is_elsewhere(head, others);
      return head.summary.version == hash && !runs ? &version : nullptr;
    });
  });
}

Async<Done> VersionReloader::cancel_if_waiting(AppStoragePtr storage, RequestId id) {
  const TurnQueue::Turn held = co_await updater_.turn();
  std::optional<RequestHead> head;
  co_await context_.strand.run(context_.admin, [&] { head = storage->reader.head(id); });
  if (!head || queries_.why_waiting(*head).empty()) co_return Done{};
  const ServedAppPtr app = apps_.find(head->app);
  const bool has_ended_it =
      co_await stored_.end(*app, id, RequestState::cancelled, cancelled_text, context_.admin);
  if (!has_ended_it) co_return Done{};
  const auto version = app->unloaded.find(head->summary.version);
  if (version != app->unloaded.end()) --version->second.requests;
  co_await updater_.drop_needless_versions(*app);
  co_return Done{};
}

}  // namespace sakia::impl
