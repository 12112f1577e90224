#include "server/late_requests.hpp"

#include "core/units.hpp"
#include "server/limits.hpp"

namespace sakia::impl {
namespace {

std::uint64_t size_on_disk(const Checkpoint::Late& late) {
  std::uint64_t size = limits::late_request_overhead;
  for (const ObjectPtr& object : late.objects) {
    const ObjectRef& ref = object->ref();
    size += limits::late_object_overhead + ref.key.size() + ref.group.size() + ref.size;
  }
  return size;
}

/// Reads the disk, and waits for the journal. Throws `Refused`.
RequestSummary store_deletion(Books& books, AppStorage& storage, RequestId id) {
  auto stored = storage.reader.request(id, {});
  std::unique_lock lock{books.mutex};
  const auto found = stored ? books.summary_of(stored->head) : std::nullopt;
  if (!found) refuse(books.unknown_request(id));
  if (found->kept_size == 0) return *found;
  const ServedAppPtr app = books.apps_by_number.at(stored->head.app);
  lock.unlock();

  RequestWrite write{.head = std::move(stored->head),
                     .body = {.timeline = std::move(stored->body.timeline)},
                     .blobs = std::make_shared<Blobs>(),
                     .before = RequestState::failed,
                     .was_kept = true};
  write.blobs->doubt();  // So that all its pieces go.
  RequestSummary& summary = write.head.summary;
  summary.state = RequestState::cancelled;
  summary.error = "its late objects were deleted";
  summary.ended_at = books.node->now();
  summary.is_retryable = false;
  summary.kept_size = 0;
  const RequestHead head = write.head;
  JournalEntry entry{.app = app->slot};
  entry.requests.push_back(std::move(write));
  storage.journal.store(std::move(entry));

  lock.lock();
  app->late_size -= found->kept_size;
  books.requests.erase(id);
  return books.summary_of(head).value_or(head.summary);
}

}  // namespace

void keep_if_late(const Books& books, LiveRequest& request, Ended& ended) {
  if (!ended.last || !ended.last->late || ended.outcome.state == Outcome::State::cancelled) return;
  RequestSummary& summary = request.head.summary;
  ServedApp& app = *request.version->app;
  summary.late_objects = ended.last->late->objects.size();
  const std::uint64_t size = size_on_disk(*ended.last->late);
  if (app.late_size + size <= books.options.late_quota) {
    app.late_size += summary.kept_size = size;
    return;
  }
  ended.outcome.error += "; the app's late objects fill its late_quota of " +
                         format_size(books.options.late_quota) + ", so these are kept for only " +
                         format_duration(books.options.retention);
}

void delete_late(Books& books, RequestId id, Reply<RequestSummary> reply) {
  std::unique_lock lock{books.mutex};
  const AppStoragePtr storage = storage_or_refuse(books, lock, id, reply);
  if (!storage) return;
  const bool is_alone = books.retrying.insert(id).second;
  lock.unlock();
  if (!is_alone) {
    return reply(Refusal{Refusal::Kind::unavailable,
                         "the request " + to_string(id) + " is being changed; try again"});
  }
  books.readers.post([&books, storage, id, reply = std::move(reply)] {
    auto answer = answer_of<RequestSummary>([&] { return store_deletion(books, *storage, id); });
    std::unique_lock lock{books.mutex};
    books.retrying.erase(id);
    lock.unlock();
    if (auto* refusal = std::get_if<Refusal>(&answer)) answer = unless_moved(*storage, *refusal);
    reply(std::move(answer));
  });
}

}  // namespace sakia::impl
