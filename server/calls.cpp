// How requests start: calls, puts into an app, and retries.
#include "core/text.hpp"
#include "server/books.hpp"
#include "server/edge_requests.hpp"
#include "server/intake_state.hpp"

namespace sakia::impl {
namespace {

using Kind = Refusal::Kind;

/// A request that has not been given to the node yet.
struct Start {
  VersionPtr version;  ///< A copy of `ServedApp::current`.
  LivePtr request;
  CheckpointPtr checkpoint;
  std::uint64_t kept_size = 0;  ///< Of a retry: what it took of its app's quota for late objects.
};

Start start_of(Books& books, AdmittedInput::State& call) {
  CallOptions& options = call.options;
  const bool is_durable = options.is_async || !options.idempotency_key.empty();
  const Time now = books.node->now();
  auto first = std::make_shared<Checkpoint>();
  first->request = call.version->app->storage->next_id(is_durable);
  first->begun_at = now;
  first->repeats = options.repeats;
  first->params = std::move(options.params);
  first->timeout = options.timeout.value_or(books.options.default_timeout);
  first->deadline = later(later(now, options.delay), first->timeout);
  std::string entry = options.bucket.value_or(
      options.entry.empty() ? call.version->handle.plan->spec.entry : options.entry);
  if (options.bucket) {
    const Time due = options.delay > Duration{} ? later(now, options.delay) : Time{};
    for (ObjectPtr& object : call.objects) first->sends.push_back({entry, std::move(object), due});
  } else {
    first->calls.push_back({entry, std::move(call.objects)});
  }
  const RequestKind kind = options.bucket ? RequestKind::put : RequestKind::call;
  LivePtr request = Tracker::make(*call.version, kind, std::move(entry), *first, now);
  request->head.summary.is_durable = is_durable;
  request->head.idempotency_key = std::move(options.idempotency_key);
  request->share = std::move(call.share);
  request->attribution = std::move(options.attribution);
  return {std::move(call.version), std::move(request), std::move(first)};
}

/// Returns false if its app has been deleted, or has moved.
bool launch(Books& books, Start& start) {
  std::unique_lock lock{books.mutex};
  // The app may have come back since, with versions of the same numbers.
  if (start.version->app->storage->is_closed) return false;
  if (!books.tracker.enter(start.request, start.version->stored.number)) return false;
  start.version->app->late_size -= start.kept_size;
  // Others know a retry's ID, and their cancel must not overtake it.
  if (start.request->head.summary.retries == 0) lock.unlock();
  books.node->resume(start.version->handle, std::move(start.checkpoint));
  return true;
}

/// Stores a request, and only then starts it, so that one which is refused has not run.
template <class Then>
void accept(Books& books, Start start, RequestWrite write, Then then) {
  const AppStoragePtr storage = start.version->app->storage;
  JournalEntry entry{.app = start.version->app->slot, .may_fail = true};
  entry.requests.push_back(std::move(write));
  entry.done = [&books, start = std::move(start),
                then = std::move(then)](const std::string& error) mutable {
    const RequestId id = start.request->head.summary.id;
    if (!error.empty()) {
      start = {};
      return then(Refusal{Kind::unavailable, "cannot store the request: " + error});
    }
    // If the app has moved, its next coordinator starts the request.
    const ServedApp& app = *start.version->app;
    if (!launch(books, start) && !app.storage->is_closed) return then(no_such_app(app.name()));
    then(id);
  };
  storage->journal.add(std::move(entry));
}

/// Answers all who came with a key, now that it is known which request has it.
void settle_key(Service& service, Books& books, ServedApp& app, const std::string& key,
                const Answer<StoredKey>& owner) {
  std::unique_lock lock{books.mutex};
  auto callers = std::move(app.open_keys.extract(key).mapped());
  lock.unlock();
  const auto* stored = std::get_if<StoredKey>(&owner);
  for (KeyedCaller& caller : callers) {
    if (stored == nullptr) {
      caller.reply(unless_moved(*app.storage, std::get<Refusal>(owner)));
    } else if (!stored->matches(caller.digest, caller.delay)) {
      caller.reply(key_mismatch(key));
    } else if (caller.is_async) {
      caller.reply(RequestResult{stored->request});
    } else {
      const auto answer = [storage = app.storage, reply = std::move(caller.reply)](auto end) {
        const auto* result = std::get_if<RequestResult>(&end);
        if (result == nullptr || result->state != RequestState::running)
          return reply(std::move(end));
        reply(unless_moved(
            *storage, {Kind::unavailable,
                       "the server is stopping; repeat the call with its key to get the result"}));
      };
      service.result(stored->request, Duration::max(), answer);
    }
  }
}

/// The request that has a key, unless it has expired. It reads the disk.
std::optional<StoredKey> owner_of(Books& books, JournalReader& reader, const RequestHead& call) {
  auto stored = reader.key(call.app, call.idempotency_key);
  const auto head = stored ? reader.head(stored->request) : std::nullopt;
  if (!head) return std::nullopt;
  const std::lock_guard lock{books.mutex};
  const bool is_kept = books.summary_of(*head) || books.retrying.contains(stored->request);
  return is_kept ? stored : std::nullopt;
}

void call_with_key(Service& service, Books& books, Start start, KeyedCaller caller) {
  const StoredKey key{start.request->head.summary.id, caller.digest, caller.delay};
  {
    const std::lock_guard lock{books.mutex};
    auto& callers = start.version->app->open_keys[start.request->head.idempotency_key];
    callers.push_back(std::move(caller));
    if (callers.size() > 1) return;
  }
  books.readers.post([&service, &books, start = std::move(start), key]() mutable {
    const auto settle =
        [&service, &books, app = start.version->app, name = start.request->head.idempotency_key](
            const Answer<StoredKey>& owner) { settle_key(service, books, *app, name, owner); };
    try {
      if (const auto owner =
              owner_of(books, start.version->app->storage->reader, start.request->head)) {
        start = {};
        return settle(*owner);
      }
    } catch (const std::exception&) {
      return settle(current_refusal());
    }
    RequestWrite write = Tracker::write_of(*start.request, start.checkpoint);
    write.key = key;
    accept(books, std::move(start), std::move(write), [settle, key](Answer<RequestId> stored) {
      if (std::holds_alternative<RequestId>(stored)) return settle(key);
      settle(std::get<Refusal>(stored));
    });
  });
}

/// Reads an ended request back, for its app's current version. Throws `Refused`.
std::pair<Start, RequestWrite> start_of_retry(Books& books, JournalReader& reader, RequestId id,
                                              Duration timeout) {
  const auto head = reader.head(id);
  VersionPtr version;
  {
    const std::lock_guard lock{books.mutex};
    const LivePtr recent = books.find_request(id);
    const RequestHead* known = recent ? &recent->head : (head ? &*head : nullptr);
    const auto summary = known != nullptr ? books.summary_of(*known) : std::nullopt;
    if (!summary) refuse(books.unknown_request(id));
    const ServedApp& app = *books.apps_by_number.at(known->app);
    if (!app.current) refuse(not_loaded(app));
    if (!summary->is_retryable) {
      const bool has_succeeded = summary->state == RequestState::succeeded;
      refuse({Kind::conflict,
              "the request " + to_string(id) +
                  (has_succeeded ? " has succeeded" : " has nothing kept to go on from") +
                  ", so it cannot be retried"});
    }
    version = app.current;
  }
  auto stored = reader.request(id, [&](auto) -> AppStore& { return *version->handle.store; });
  if (!stored) refuse(books.unknown_request(id));

  auto checkpoint = std::make_shared<Checkpoint>(*stored->body.checkpoint);
  checkpoint->timeout = timeout;
  checkpoint->begun_at = books.node->now();
  Time from = checkpoint->begun_at;
  for (const Checkpoint::Send& delayed : checkpoint->sends) from = std::max(from, delayed.due);
  checkpoint->deadline = later(from, timeout);
  const RequestSummary& old = stored->head.summary;
  LivePtr request = Tracker::make(*version, old.kind, old.entry, *checkpoint, old.created_at);
  request->head.idempotency_key = stored->head.idempotency_key;
  request->head.summary.is_durable = true;
  request->head.summary.retries = old.retries + 1;
  request->timeline = std::move(stored->body.timeline);
  request->puts = {stored->body.puts.begin(), stored->body.puts.end()};
  request->share = Permit{version->app->admitted};
  request->blobs = std::make_shared<Blobs>(std::move(stored->blobs));
  request->blobs->doubt();  // They may expire before the write.
  RequestWrite write = Tracker::write_of(*request, checkpoint);
  write.before = old.state;
  write.was_kept = old.kept_size > 0;
  return {{std::move(version), std::move(request), std::move(checkpoint), old.kept_size},
          std::move(write)};
}

}  // namespace

std::optional<RequestId> Service::call(AdmittedInput call, Reply<RequestResult> reply) {
  Books& books = *books_;
  if (books.phase >= Books::Phase::drained) {
    reply(server_is_stopping());
    return std::nullopt;
  }
  AdmittedInput::State& state = *call.state_;
  if (auto refusal = state.charge()) {
    reply(std::move(*refusal));
    return std::nullopt;
  }
  if (state.version->endpoint) return call_edge_request(books, state, std::move(reply));
  if (const AppStorage& storage = *state.version->app->storage; !storage.is_sure()) {
    reply(app_has_moved(storage.app));
    return std::nullopt;
  }
  Start start = start_of(books, state);
  if (!start.request->head.summary.is_durable) {
    start.request->caller = std::move(reply);
    if (launch(books, start)) return start.request->head.summary.id;
    const ServedApp& app = *start.version->app;
    start.request->caller(unless_moved(*app.storage, no_such_app(app.name())));
  } else if (state.digest) {
    call_with_key(
        *this, books, std::move(start),
        {state.digest->finish(), state.options.delay, state.options.is_async, std::move(reply)});
  } else {
    RequestWrite write = Tracker::write_of(*start.request, start.checkpoint);
    accept(books, std::move(start), std::move(write),
           [reply = std::move(reply)](Answer<RequestId> stored) {
             if (const auto* id = std::get_if<RequestId>(&stored)) return reply(RequestResult{*id});
             reply(std::get<Refusal>(stored));
           });
  }
  return std::nullopt;
}

void Service::retry(RequestId id, std::optional<Duration> timeout, Reply<Done> reply) {
  Books& books = *books_;
  if (books.phase != Books::Phase::serving) return reply(server_is_stopping());
  std::unique_lock lock{books.mutex};
  const AppStoragePtr storage = storage_or_refuse(books, lock, id, reply);
  if (!storage) return;
  if (auto refusal =
          storage->is_leaving ? app_has_moved(storage->app) : journal_refusal(storage->journal)) {
    lock.unlock();
    return reply(std::move(*refusal));
  }
  const LivePtr known = books.find_request(id);
  const bool is_running = (known && known->is_running()) || !books.retrying.insert(id).second;
  lock.unlock();
  if (is_running) {
    return reply(Refusal{Kind::conflict, "the request " + to_string(id) + " is running"});
  }
  const auto finish = [&books, id, reply = std::move(reply)](Answer<RequestId> stored) {
    std::unique_lock lock{books.mutex};
    books.retrying.erase(id);
    lock.unlock();
    if (auto* refusal = std::get_if<Refusal>(&stored)) return reply(std::move(*refusal));
    reply(Done{});
  };
  books.readers.post([&books, storage, id, timeout, finish] {
    try {
      auto [start, write] = start_of_retry(books, storage->reader, id,
                                           timeout.value_or(books.options.default_timeout));
      accept(books, std::move(start), std::move(write), finish);
    } catch (const std::exception&) {
      finish(unless_moved(*storage, current_refusal()));
    }
  });
}

}  // namespace sakia::impl
