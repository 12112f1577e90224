#include "server/stored_requests.hpp"

#include "buckets/outcome.hpp"
#include "core/log.hpp"
#include "server/versions.hpp"

namespace sakia::impl {

std::string why_waiting(const Books& books, const RequestHead& head) {
  const auto found = books.apps_by_number.find(head.app);
  if (found == books.apps_by_number.end() || head.summary.state != RequestState::running) return {};
  const ServedApp& app = *found->second;
  if (!app.error.empty()) return "waits for its app, which cannot be loaded: " + app.error;
  const auto version = app.unloaded.find(head.summary.version);
  if (version == app.unloaded.end()) return {};
  return "waits for its version " + version->first +
         ", which cannot be loaded (to run it on the current one, cancel and retry it): " +
         version->second.error;
}

bool end_stored_request(Books& books, ServedApp& app, RequestId id, RequestState state,
                        std::string error) {
  auto stored = app.storage->reader.request(id, [&](auto) -> AppStore& { return *books.scratch; });
  if (!stored || stored->head.summary.state != RequestState::running) return false;
  RequestSummary& summary = stored->head.summary;
  summary.state = state;
  summary.error = std::move(error);
  summary.ended_at = books.node->now();
  summary.is_retryable = stored->body.checkpoint != nullptr;
  if (stored->body.checkpoint) stored->body.params.clear();
  JournalEntry entry{.app = app.slot};
  entry.requests.push_back({.head = std::move(stored->head),
                            .body = std::move(stored->body),
                            .blobs = std::make_shared<Blobs>(std::move(stored->blobs)),
                            .before = RequestState::running});
  app.storage->journal.store(std::move(entry));
  const std::lock_guard lock{books.mutex};
  ++(state == RequestState::failed ? app.counts.failed : app.counts.cancelled);
  return true;
}

void cancel_if_waiting(Books& books, AppStorage& storage, RequestId id) {
  const std::lock_guard admin{books.admin_mutex};
  const auto head = storage.reader.head(id);
  ServedAppPtr app;
  if (const std::lock_guard lock{books.mutex}; head && !why_waiting(books, *head).empty()) {
    app = books.apps_by_number.at(head->app);
  }
  if (!app || !end_stored_request(books, *app, id, RequestState::cancelled, cancelled_text)) return;
  if (const std::lock_guard lock{books.mutex}; app->unloaded.contains(head->summary.version)) {
    --app->unloaded.at(head->summary.version).requests;
  }
  drop_needless_versions(books, *app);
}

void fail_crashed_requests(Books& books, ServedApp& app) {
  if (!books.crashes) return;
  for (const RequestId id : app.storage->reader.running(app.slot->number)) {
    const auto cause = books.crashes->cause_for(id);
    if (!cause) continue;
    end_stored_request(books, app, id, RequestState::failed, *cause);
    books.crashes->forget(id);
    log(LogLevel::warn, "the request failed: " + *cause, {app.name(), id});
  }
}

}  // namespace sakia::impl
