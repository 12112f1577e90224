#include "actors/requests/request_starter.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// An async call is answered with its request's ID alone.
Reply<RequestId> answer_with_id(Reply<RequestResult> reply) {
  return [reply = std::move(reply)](Answer<RequestId> stored) {
    if (const auto* id = std::get_if<RequestId>(&stored)) return reply(RequestResult{*id});
    reply(std::get<Refusal>(std::move(stored)));
  };
}

}  // namespace

std::optional<RequestId> RequestStarter::call(AdmittedInput input, Reply<RequestResult> reply,
                                              GroupRouter::OnRunning on_running) {
  if (!GroupRouter::may_lead(input)) return call_here(std::move(input), std::move(reply));
  return groups_.call(std::move(input), std::move(reply), std::move(on_running));
}

std::optional<RequestId> RequestStarter::call_here(AdmittedInput input,
                                                   Reply<RequestResult> reply) {
  const CallOptions& options = input.terms().options;
  const ServedApp& app = *input.terms().version->app;
  auto refusal = context_.phase >= ServicePhase::drained ? server_is_stopping() : input.charge();
  if (!refusal && !app.storage->is_sure()) refusal = app_has_moved(app.name());
  if (refusal) {
    reply(std::move(*refusal));
    return std::nullopt;
  }
  Start start = start_of(input);
  if (start.request->is_durable()) {
    start.hold = feeder_.hold_for(*start.version, *start.checkpoint);
  }
  if (!start.request->is_durable()) {
    start.request->caller = std::move(reply);
    if (launch(start)) return start.request->id();
    start.request->caller(app.storage->unless_moved(no_such_app(app.name())));
  } else if (start.request->head.idempotency_key.empty()) {
    RequestWrite write = start.request->next_write(start.checkpoint);
    store_and_launch(std::move(start), std::move(write), answer_with_id(std::move(reply)));
  } else {
    auto on_id = options.is_async ? answer_with_id(std::move(reply))
                                  : await_result(app.storage, std::move(reply));
    // A child's key says all, and its bytes may come by another way the next time.
    std::string digest = input.terms().parent.depth > 0 ? "child" : input.take_digest();
    call_with_key(std::move(start), {std::move(digest), options.delay, std::move(on_id)});
  }
  return std::nullopt;
}

void RequestStarter::start_tick(AdmittedInput input, SchedulePosition position,
                                Reply<RequestId> reply) {
  groups_.take_here(std::move(input), [this, position = std::move(position),
                                       reply = std::move(reply)](AdmittedInput tick) {
    if (auto refusal = tick.charge()) return reply(std::move(*refusal));
    Start start = start_of(tick);
    start.request->head.summary.kind = RequestKind::tick;
    start.schedule = position;
    RequestWrite write = start.request->next_write(start.checkpoint);
    store_and_launch(std::move(start), std::move(write), reply);
  });
}

RequestStarter::Start RequestStarter::start_of(AdmittedInput& input) const {
  AdmittedInput::Terms& call = input.terms();
  CallOptions& options = call.options;
  const Time now = context_.now();
  auto first = std::make_shared<Checkpoint>();
  first->request = call.version->app->storage->next_id(options.is_durable());
  first->begun_at = now;
  first->repeats = options.repeats;
  first->parent = call.parent;
  first->params = std::move(options.params);
  first->timeout = options.timeout.value_or(context_.options.default_timeout);
  first->deadline = later(later(now, options.delay), first->timeout);
  std::string entry = options.bucket.value_or(
      options.entry.empty() ? call.version->handle.plan->spec.entry : options.entry);
  if (options.bucket) {
    const Time due = options.delay > Duration{} ? later(now, options.delay) : Time{};
    for (ObjectPtr& object : input.take_objects()) {
      first->sends.push_back({entry, std::move(object), due});
    }
  } else {
    first->calls.push_back({entry, input.take_objects()});
  }
  const RequestKind kind = options.bucket ? RequestKind::put : RequestKind::call;
  LivePtr request = LiveRequest::make(*call.version, kind, std::move(entry), *first, now);
  request->head.summary.is_durable = options.is_durable();
  request->head.idempotency_key = std::move(options.idempotency_key);
  request->permit = std::move(call.permit);
  request->slot_use = std::move(call.slot_use);
  request->attribution = std::move(options.attribution);
  return {std::move(call.version), std::move(request), std::move(first)};
}

bool RequestStarter::launch(Start& start) {
  // The app may have come back since, with versions of the same numbers.
  if (start.version->app->storage->is_closed || !requests_.add(start.request)) return false;
  start.version->app->late_size -= start.kept_size;
  context_.node.start_request(start.version->handle, {std::move(start.checkpoint)});
  if (start.request->slot_use) start.request->slot_use->on_started();
  if (start.hold) feeder_.hand_over(*start.version, std::move(start.hold));
  return true;
}

void RequestStarter::store_and_launch(Start start, RequestWrite write, Reply<RequestId> reply) {
  const ServedApp& app = *start.version->app;
  JournalEntry entry{.app = app.slot, .schedule = std::move(start.schedule), .may_fail = true};
  entry.requests.push_back(std::move(write));
  entry.done =
      context_.strand.on_loop([this, &app, start = std::move(start),
                               reply = std::move(reply)](const std::string& error) mutable {
        if (!error.empty()) {
          start = {};
          if (error == JournalEntry::key_is_taken)
            return reply(Refusal{Refusal::Kind::conflict, error});
          return reply(Refusal{Refusal::Kind::unavailable, "cannot store the request: " + error});
        }
        // If the app has moved, its next coordinator starts the request.
        if (!launch(start) && !app.storage->is_closed) return reply(no_such_app(app.name()));
        reply(start.request->id());
      });
  app.storage->journal.add(std::move(entry));
}

void RequestStarter::call_with_key(Start start, IdempotencyKeys::Call call) {
  const ServedAppPtr app = start.version->app;
  const std::string key = start.request->head.idempotency_key;
  const StoredKey own{start.request->id(), call.digest, call.delay};
  if (!keys_[app.get()].arrive(key, std::move(call))) return;

  auto on_found = [this, app, key, own,
                   start = std::move(start)](Answer<KeyReader::State> found) mutable {
    Start held = std::move(start);
    if (const auto* refusal = std::get_if<Refusal>(&found)) return settle_key(*app, key, *refusal);
    if (const auto& owner = std::get<0>(found).owner) {
      held = {};
      return settle_key(*app, key, *owner);
    }
    RequestWrite write = held.request->next_write(held.checkpoint);
    write.expired_key_row = std::move(std::get<0>(found).row);
    write.key = own;
    store_and_launch(std::move(held), std::move(write), [this, app, key, own](auto stored) {
      const auto* refusal = std::get_if<Refusal>(&stored);
      if (refusal == nullptr) return settle_key(*app, key, own);
      refusal->kind == Refusal::Kind::conflict ? settle_lost_key(app, key)
                                               : settle_key(*app, key, *refusal);
    });
  };
  key_reader_.read_state(app, key, std::move(on_found));
}

void RequestStarter::settle_lost_key(const ServedAppPtr& app, const std::string& key) {
  look_up_key(app, key, [this, app, key](Answer<KeyReader::Found> found) {
    if (const auto* refusal = std::get_if<Refusal>(&found)) return settle_key(*app, key, *refusal);
    if (const auto& owner = std::get<0>(found)) return settle_key(*app, key, *owner);
    settle_key(*app, key,
               Refusal{Refusal::Kind::unavailable,
                       "the idempotency key has just expired; send the call again"});
  });
}

void RequestStarter::settle_key(const ServedApp& app, const std::string& key,
                                Answer<StoredKey> owner) {
  if (auto* refusal = std::get_if<Refusal>(&owner)) *refusal = app.storage->unless_moved(*refusal);
  IdempotencyKeys& keys = keys_.at(&app);
  auto verdicts = keys.settle(key, owner);
  if (keys.is_empty()) keys_.erase(&app);
  for (auto& [reply, request] : verdicts) reply(std::move(request));
}

Reply<RequestId> RequestStarter::await_result(AppStoragePtr storage, Reply<RequestResult> reply) {
  return [this, storage = std::move(storage), reply = std::move(reply)](Answer<RequestId> id) {
    if (auto* refusal = std::get_if<Refusal>(&id)) return reply(std::move(*refusal));
    queries_.result(std::get<RequestId>(id), Duration::max(), [storage, reply](auto end) {
      const auto* result = std::get_if<RequestResult>(&end);
      if (result == nullptr || result->state != RequestState::running) return reply(std::move(end));
      reply(storage->unless_moved(
          {Refusal::Kind::unavailable,
           "the server is stopping; repeat the call with its key to get the result"}));
    });
  };
}

void RequestStarter::retry(RequestId id, std::optional<Duration> timeout, Reply<Done> reply) {
  if (context_.phase != ServicePhase::serving) return reply(server_is_stopping());
  const AppStoragePtr storage = apps_.storage_or_refuse(id, reply);
  if (!storage) return;
  if (auto refusal = storage->is_leaving ? app_has_moved(storage->app) : storage->write_refusal()) {
    return reply(std::move(*refusal));
  }
  const LivePtr known = requests_.find(id);
  if ((known && known->is_running()) || !requests_.begin_rewrite(id)) {
    return reply(Refusal{Refusal::Kind::conflict, "the request " + to_string(id) + " is running"});
  }
  const auto finish = [this, id, reply](Answer<RequestId> stored) {
    requests_.end_rewrite(id);
    if (auto* refusal = std::get_if<Refusal>(&stored)) return reply(std::move(*refusal));
    reply(Done{});
  };
  const auto on_read = [this, id, reply, finish](Answer<std::pair<Start, RequestWrite>> read) {
    if (auto* refusal = std::get_if<Refusal>(&read)) return finish(std::move(*refusal));
    auto& [start, write] = std::get<0>(read);
    if (!start.request->slot_use)
      return store_and_launch(std::move(start), std::move(write), finish);
    const auto on_stored = [this, id, reply, finish, app = start.version->app,
                            version = start.version->handle](const Answer<RequestId>& stored) {
      if (std::holds_alternative<Refusal>(stored)) return finish(stored);
      requests_.end_rewrite(id);
      after_joining_lines(app, version, id, [reply] { reply(Done{}); });
    };
    store_and_launch(std::move(start), std::move(write), on_stored);
  };
  context_.answer(start_of_retry(storage, id, timeout.value_or(context_.options.default_timeout)),
                  on_read, storage);
}

void RequestStarter::after_joining_lines(const ServedAppPtr& app, const AppHandle& version,
                                         RequestId id, std::function<void()> done) {
  // The question follows the request to the scheduler, whose claims then go with the terms.
  auto exchange = [this, app, done = std::move(done)](const RequestActivity&) {
    if (app->is_gone() || context_.is_stopping()) return done();
    followers_.exchange(app, {}, [done](const Followers::Reports&) { done(); });
  };
  context_.node.inspect(version, id, context_.strand.on_loop(std::move(exchange)));
}

VersionPtr RequestStarter::version_for_retry(RequestId id,
                                             const std::optional<RequestHead>& stored) const {
  const LivePtr recent = requests_.find(id);
  const RequestHead* head = recent ? &recent->head : (stored ? &*stored : nullptr);
  const auto summary = head != nullptr ? requests_.summary_of(*head) : std::nullopt;
  if (!summary) refuse(apps_.unknown_request(id));
  const ServedAppPtr app = apps_.find(head->app);
  if (summary->is_retryable && app->follower) refuse(app_has_moved(app->name()));
  if (!app->current && !app->follower) refuse(app->not_loaded());
  if (summary->is_retryable) return app->current;
  if (summary->state == RequestState::running) {
    refuse({Refusal::Kind::conflict, "the request " + to_string(id) + " is running"});
  }
  const bool has_succeeded = summary->state == RequestState::succeeded;
  refuse({Refusal::Kind::conflict,
          "the request " + to_string(id) +
              (has_succeeded ? " has succeeded" : " has nothing kept to go on from") +
              ", so it cannot be retried"});
}

Async<std::pair<RequestStarter::Start, RequestWrite>> RequestStarter::start_of_retry(
    AppStoragePtr storage, RequestId id, Duration timeout) {
  std::optional<RequestHead> head;
  co_await context_.strand.run(context_.readers, [&] { head = storage->reader.head(id); });
  VersionPtr version = version_for_retry(id, head);
  FollowerQuestion release;
  release.releases.push_back(id);
  Followers::Reports reports = co_await followers_.ask(version->app, release);
  for (FollowerReport& report : reports) {
    for (auto& [released, log] : report.events) events_.take_over(released, std::move(log));
  }
  std::optional<StoredRequest> stored;
  co_await context_.strand.run(context_.readers, [&] {
    stored = storage->reader.request(id, [&](auto) -> AppStore& { return *version->handle.store; });
  });
  if (!stored) refuse(apps_.unknown_request(id));

  auto checkpoint = std::make_shared<Checkpoint>(*stored->body.checkpoint);
  checkpoint->timeout = timeout;
  for (ChildCall& child : checkpoint->children) ++child.retries;
  checkpoint->begun_at = context_.now();
  Time from = checkpoint->begun_at;
  for (const Checkpoint::Send& delayed : checkpoint->sends) from = std::max(from, delayed.due);
  checkpoint->deadline = later(from, timeout);
  const RequestSummary& old = stored->head.summary;
  // A record is not set aside once more, and which partitions hold may have changed.
  if (old.kind == RequestKind::record || checkpoint->calls.empty()) checkpoint->source.reset();
  LivePtr request = LiveRequest::make(*version, old.kind, old.entry, *checkpoint, old.created_at);
  request->head.idempotency_key = stored->head.idempotency_key;
  request->head.summary.is_durable = true;
  request->head.summary.retries = old.retries + 1;
  request->is_resumed = true;
  request->timeline = std::move(stored->body.timeline);
  request->puts.insert(stored->body.puts.begin(), stored->body.puts.end());
  request->permit = Permit{version->app->admitted};
  request->slot_use = GroupRouter::use_slots(*version, *checkpoint);
  // That closes its slots. A holder lets no guest in while it stores a call of the slot.
  if (request->slot_use) {
    const FollowerQuestion none{};
    co_await followers_.ask(version->app, none);
  }
  request->blobs = std::make_shared<Blobs>(std::move(stored->blobs));
  request->blobs->doubt();  // They may expire before the write.
  RequestWrite write = request->next_write(checkpoint);
  write.before = old.state;
  write.was_kept = old.kept_size > 0;
  Start start{std::move(version), std::move(request), std::move(checkpoint), old.kept_size};
  co_return std::make_pair(std::move(start), std::move(write));
}

}  // namespace sakia::impl
