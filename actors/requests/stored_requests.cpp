#include "actors/requests/stored_requests.hpp"

#include "actors/partitions/group_router.hpp"
#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {

StoredRequests::Resumable StoredRequests::read_running(const ServedApp& app, const Choose& choose,
                                                       std::optional<PartitionId> only) {
  JournalReader& reader = app.storage->reader;
  Resumable found;
  for (const RequestId id : reader.running(app.slot->number)) {
    if (only && partition_of(id) != *only) continue;
    const auto head = reader.head(id);
    const bool runs = head && head->summary.state == RequestState::running;
    const ServedVersion* version = runs ? choose(*head) : nullptr;
    if (version == nullptr) continue;
    std::optional<StoredRequest> stored;
    try {
      stored = reader.request(id, [&](auto) -> AppStore& { return *version->handle.store; });
      if (!stored || !stored->body.checkpoint) throw MissingPiece{};
    } catch (const MissingPiece& error) {
      // At a start, the app shows the error. An adoption must not hold the others up for good.
      if (!only) throw;
      log(LogLevel::error, std::string{"the request cannot go on: "} + error.what(),
          {app.name(), id});
      continue;
    }
    auto request = std::make_shared<LiveRequest>();
    request->head = std::move(stored->head);
    request->is_resumed = true;
    request->head.deployment = version->stored.number;
    request->head.summary.version = version->stored.hash;
    request->params = std::move(stored->body.params);
    request->timeline = std::move(stored->body.timeline);
    request->puts = {stored->body.puts.begin(), stored->body.puts.end()};
    request->permit = Permit{app.admitted};
    request->permit.grow_to(stored->blobs.size());
    request->blobs = std::make_shared<Blobs>(std::move(stored->blobs));
    found.emplace_back(std::move(request), std::move(stored->body.checkpoint));
  }
  return found;
}

const ServedVersion* StoredRequests::version_of(const RequestHead& head,
                                                const std::vector<VersionPtr>& loaded,
                                                const ServedVersion* current,
                                                UnloadedVersions& unloaded) {
  const ServedVersion* same_files = nullptr;
  for (const VersionPtr& version : loaded) {
    if (version->stored.number == head.deployment) return version.get();
    if (version->stored.hash == head.summary.version) same_files = version.get();
  }
  if (same_files != nullptr) return same_files;
  const auto waiting = unloaded.find(head.summary.version);
  if (waiting == unloaded.end()) return current;
  ++waiting->second.requests;
  return nullptr;
}

void StoredRequests::resume(Resumable requests, Time not_before) {
  // A group's firings run in the order in which they come back, and a takeover may have set the
  // clock back between two of them.
  std::ranges::stable_sort(requests, {}, [](const auto& one) {
    return one.second->window ? one.second->window->end : Time::max();
  });
  for (auto& [request, checkpoint] : requests) {
    if (!requests_.add(request)) break;
    request->slot_use = GroupRouter::use_slots(*request->version, *checkpoint);
    children_.on_resumed(*checkpoint);
    const Time side_effects_from =
        std::max(not_before, gates_.former_attempts_until(request->version->app->name()));
    context_.node.start_request(request->version->handle,
                                {std::move(checkpoint), {}, side_effects_from});
  }
}

Async<bool> StoredRequests::end(ServedApp& app, RequestId id, RequestState state, std::string error,
                                ThreadPool& pool) {
  AppStore& scratch = *context_.scratch;
  std::optional<StoredRequest> stored;
  co_await context_.strand.run(pool, [&] {
    stored = app.storage->reader.request(id, [&](auto) -> AppStore& { return scratch; });
  });
  if (!stored || stored->head.summary.state != RequestState::running) co_return false;
  RequestSummary& summary = stored->head.summary;
  summary.state = state;
  summary.error = std::move(error);
  summary.ended_at = context_.now();
  summary.is_retryable = stored->body.checkpoint != nullptr;
  if (stored->body.checkpoint) stored->body.params.clear();
  JournalEntry entry{.app = app.slot};
  ChildOutbox::add(entry, detached_calls(stored->body.checkpoint.get()));
  const std::vector<DetachedCall> calls = entry.new_calls;
  RequestWrite& write = entry.requests.emplace_back();
  write.head = std::move(stored->head);
  write.body = std::move(stored->body);
  write.blobs = std::make_shared<Blobs>(std::move(stored->blobs));
  write.before = RequestState::running;
  co_await context_.store(*app.storage, std::move(entry));
  outbox_.start(app.storage, calls);
  ++(state == RequestState::failed ? app.counts.failed : app.counts.cancelled);
  co_return true;
}

}  // namespace sakia::impl
