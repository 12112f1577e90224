#include "actors/requests/request_canceller.hpp"

#include <algorithm>

namespace sakia::impl {

void RequestCanceller::cancel(RequestId id, Reply<RequestSummary> reply) {
  const AppStoragePtr storage = apps_.storage_or_refuse(id, reply);
  if (!storage) return;
  const LivePtr request = requests_.find(id);
  if (request && request->is_running()) {
    context_.node.cancel(request->version->handle, id);
    const auto wake = [this, id, reply](const RequestResult*) { report(id, reply); };
    if (requests_.watch(request, Duration::max(), wake, reply)) return;
  }
  const bool may_wait = !request && std::ranges::any_of(apps_.all(), [](const auto& entry) {
    return !entry.second->error.empty() || !entry.second->unloaded.empty();
  });
  if (!may_wait) return report(id, reply);
  const auto on_cancelled = [this, id, reply = std::move(reply)](Answer<Done> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    report(id, reply);
  };
  context_.answer(cancel_waiting_(storage, id), on_cancelled, storage);
}

void RequestCanceller::report(RequestId id, const Reply<RequestSummary>& reply) {
  queries_.describe(id, {}, [this, id, reply](Answer<RequestDetails> answer) {
    if (auto* refusal = std::get_if<Refusal>(&answer)) return reply(std::move(*refusal));
    RequestSummary& summary = std::get<RequestDetails>(answer).summary;
    if (summary.kept_size > 0) return delete_late_objects(id, reply);
    if (summary.state != RequestState::running) return reply(std::move(summary));
    if (auto refusal = apps_.why_not_in_memory(summary)) return reply(std::move(*refusal));
    reply(
        Refusal{Refusal::Kind::unavailable,
                "the request " + to_string(id) +
                    " cannot be cancelled now: its app is not loaded, or the server is stopping"});
  });
}

void RequestCanceller::delete_late_objects(RequestId id, const Reply<RequestSummary>& reply) {
  const AppStoragePtr storage = apps_.storage_or_refuse(id, reply);
  if (!storage) return;
  if (!requests_.begin_rewrite(id)) {
    return reply(Refusal{Refusal::Kind::unavailable,
                         "the request " + to_string(id) + " is being changed; try again"});
  }
  const auto finish = [this, id, reply](Answer<RequestSummary> answer) {
    requests_.end_rewrite(id);
    reply(std::move(answer));
  };
  context_.answer(store_deletion(storage, id), finish, storage);
}

Async<RequestSummary> RequestCanceller::store_deletion(AppStoragePtr storage, RequestId id) {
  std::optional<StoredRequest> stored;
  co_await context_.strand.run(context_.readers, [&] { stored = storage->reader.request(id, {}); });
  if (!stored) refuse(apps_.unknown_request(id));
  const auto found = requests_.summary_of(stored->head);
  if (!found) refuse(apps_.unknown_request(id));
  if (found->kept_size == 0) co_return *found;
  const ServedAppPtr app = apps_.find(stored->head.app);

  RequestHead& head = stored->head;
  head.summary.state = RequestState::cancelled;
  head.summary.error =
      head.summary.late_objects > 0 ? "its late objects were deleted" : "its records were deleted";
  head.summary.ended_at = context_.now();
  head.summary.is_retryable = false;
  head.summary.kept_size = 0;
  JournalEntry entry{.app = app->slot};
  RequestWrite& write = entry.requests.emplace_back();
  write.head = head;
  write.body.timeline = std::move(stored->body.timeline);
  write.blobs = std::make_shared<Blobs>();
  write.blobs->doubt();  // So that all its pieces go.
  write.before = RequestState::failed;
  write.was_kept = true;
  co_await context_.store(*storage, std::move(entry));

  app->late_size -= found->kept_size;
  requests_.erase(id);
  co_return requests_.summary_of(head).value_or(head.summary);
}

}  // namespace sakia::impl
