#include "server/tracker.hpp"

#include "core/log.hpp"
#include "core/text.hpp"
#include "executor/executor_kind.hpp"
#include "server/books.hpp"
#include "server/late_requests.hpp"
#include "server/limits.hpp"
#include "server/traffic.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

void note_end(RequestSummary& summary, const Outcome& outcome, Time at, bool is_retryable) {
  summary.ended_at = at;
  summary.error = outcome.error;
  summary.is_timed_out = outcome.state == Outcome::State::timed_out;
  summary.is_retryable = is_retryable;
  if (outcome.state == Outcome::State::succeeded) {
    summary.state = RequestState::succeeded;
    summary.result_size = 0;
    for (const ObjectPtr& reply : outcome.replies) *summary.result_size += reply->payload().size();
  } else {
    const bool is_cancelled = outcome.state == Outcome::State::cancelled;
    summary.state = is_cancelled ? RequestState::cancelled : RequestState::failed;
  }
}

std::uint64_t& count_of(RequestCounts& counts, RequestState state) {
  if (state == RequestState::succeeded) return counts.succeeded;
  return state == RequestState::failed ? counts.failed : counts.cancelled;
}

/// Copies small replies out of the store, and returns the memory that they take.
std::uint64_t copy_result(LiveRequest& request, const std::vector<ObjectPtr>& replies) {
  std::uint64_t size = 0;
  for (const ObjectPtr& reply : replies) {
    size += reply->ref().size + reply->ref().key.size() + reply->ref().group.size();
  }
  const std::uint64_t overhead = replies.size() * sizeof(StoredObject);
  if (std::max(size, overhead) > limits::recent_result_size) return 0;
  request.result.emplace().reserve(replies.size());
  for (const ObjectPtr& reply : replies) {
    request.result->push_back(
        std::make_shared<StoredObject>(reply->ref(), Payload{reply->payload().bytes()}, nullptr));
  }
  return size + overhead;
}

/// Those who wait for requests whose ends they will not hear.
class Waiting {
 public:
  void take_from(LiveRequest& request) {
    if (request.caller) callers_.push_back(std::exchange(request.caller, {}));
    for (auto& [number, waiter] : std::exchange(request.waiters, {})) {
      wakes_.push_back(std::move(waiter.wake));
    }
  }

  void answer(const Refusal& to_callers) const {
    for (const auto& wake : wakes_) wake(nullptr);
    for (const auto& caller : callers_) caller(to_callers);
  }

 private:
  std::vector<LiveRequest::Wake> wakes_;
  std::vector<Reply<RequestResult>> callers_;
};

/// Forgets the keys of the puts that came too late, so that their repeats are refused too.
void keep_taken_puts(LiveRequest& request, const Ended& ended) {
  if (request.puts.empty()) return;
  std::set<std::string_view> taken{ended.put_keys.begin(), ended.put_keys.end()};
  if (ended.last) taken.insert(ended.last->put_keys.begin(), ended.last->put_keys.end());
  std::erase_if(request.puts, [&](const auto& put) { return !taken.contains(put.first); });
}

void note_progress(ServedVersion& version, const Changes& changes) {
  version.waiting_objects = changes.waiting_objects.value_or(version.waiting_objects);
  for (const Watermark& one : changes.watermarks) version.app->watermarks[one.trigger] = one;
}

bool has_lasting_effects(const Changes& changes) {
  return !(changes.persisted.empty() && changes.streams.empty() &&
           changes.new_outbox_entries.empty() && changes.delivered_outbox_entries.empty() &&
           changes.edits.empty());
}

}  // namespace

LivePtr Tracker::make(const ServedVersion& version, RequestKind kind, std::string entry,
                      const Checkpoint& first, Time now) {
  auto request = std::make_shared<LiveRequest>();
  request->head.app = version.app->slot->number;
  request->head.deployment = version.stored.number;
  RequestSummary& summary = request->head.summary;
  summary.id = first.request;
  summary.version = version.stored.hash;
  summary.kind = kind;
  summary.entry = std::move(entry);
  summary.created_at = now;
  if (first.deadline != never) summary.deadline = first.deadline;
  request->params = first.params;
  request->is_of_route = first.repeats != Repeats::freely;
  return request;
}

RequestWrite Tracker::write_of(LiveRequest& request, CheckpointPtr checkpoint) {
  RequestWrite write{.head = request.head, .body = {.timeline = request.timeline}};
  if (!checkpoint) write.body.params = request.params;
  write.body.checkpoint = std::move(checkpoint);
  write.body.puts.assign(request.puts.begin(), request.puts.end());
  if (request.blobs) {
    write.before = RequestState::running;
  } else {
    request.blobs = std::make_shared<Blobs>();
  }
  write.blobs = request.blobs;
  return write;
}

RequestWrite Tracker::write_of(Ending& ending) {
  keep_if_late(books_, *ending.request, ending.ended);
  keep_taken_puts(*ending.request, ending.ended);
  RequestWrite write = write_of(*ending.request, ending.ended.last);
  note_end(write.head.summary, ending.ended.outcome, ending.at, ending.ended.last != nullptr);
  write.body.replies = ending.ended.outcome.replies;
  return write;
}

bool Tracker::enter(const LivePtr& request, std::uint64_t deployment) {
  // Unlike `ServedApp::current`, this pointer does not keep the version from retiring.
  const auto version = books_.versions_by_number.find(deployment);
  if (version == books_.versions_by_number.end() || version->second->app->is_deleted) return false;
  if (version->second->app->storage->is_closed) return false;
  request->version = version->second;
  ServedApp& app = *request->version->app;
  if (!request->head.summary.is_durable) {
    request->place = app.non_durable.size();
    app.non_durable.push_back(request.get());
  }
  ++request->version->active_requests;
  ++app.active_requests;
  ++books_.active_requests;
  books_.requests[request->head.summary.id] = request;
  return true;
}

bool Tracker::watch(const LivePtr& request, Duration wait, LiveRequest::Wake wake) {
  if (books_.phase >= Books::Phase::drained) return false;
  if (request->waiters.size() >= limits::waiters) {
    refuse({Refusal::Kind::overloaded, std::to_string(limits::waiters) +
                                           " callers wait for this request, which is the limit"});
  }
  const std::uint64_t number = ++books_.waiter_count;
  LiveRequest::Waiter& waiter = request->waiters[number] = {std::move(wake)};
  if (wait == Duration::max()) return true;
  const auto give_up = [this, request, number] {
    std::unique_lock lock{books_.mutex};
    const auto left = request->waiters.extract(number);
    lock.unlock();
    if (left) left.mapped().wake(nullptr);
  };
  waiter.timer = books_.timers.post(give_up, wait);
  return true;
}

void Tracker::release_all() {
  Waiting waiting;
  {
    const std::lock_guard lock{books_.mutex};
    for (const auto& [id, request] : books_.requests) waiting.take_from(*request);
  }
  waiting.answer(server_is_stopping());
}

void Tracker::close(AppStorage& storage) {
  Waiting waiting;
  {
    const std::lock_guard lock{books_.mutex};
    storage.is_closed = true;
    if (const ServedAppPtr app = books_.find_app(storage.app)) {
      app->non_durable.clear();
      app->recent.clear();
      app->active_requests = 0;
    }
    std::erase_if(books_.requests, [&, tag = tag_of(storage.app)](const auto& entry) {
      if (tag_of(entry.first) != tag) return false;
      if (entry.second->is_running()) --books_.active_requests;
      waiting.take_from(*entry.second);
      return true;
    });
  }
  waiting.answer({Refusal::Kind::unavailable, "the app " + quote(storage.app) +
                                                  " has left its node before the call ended; " +
                                                  "only async and keyed calls go on elsewhere"});
}

void Tracker::on_start(AppId version, StartPhase start, Duration took) {
  const std::lock_guard lock{books_.mutex};
  const auto found = books_.versions_by_id.find(version);
  if (found == books_.versions_by_id.end() || books_.phase == Books::Phase::stopped) return;
  Metrics::Starts& starts = found->second->app->starts;
  (start == StartPhase::boot ? starts.boot : starts.ready).add(took);
}

void Tracker::on_span(const Span& span) {
  const std::lock_guard lock{books_.mutex};
  const auto version = books_.versions_by_id.find(span.version);
  if (version == books_.versions_by_id.end() || books_.phase == Books::Phase::stopped) return;
  Metrics::Function& function = *version->second->functions[span.function_index];
  ++(span.error.empty() ? function.done : function.failed);
  function.attempt_time.add(span.end - span.start);

  const auto found = books_.requests.find(span.request);
  if (found == books_.requests.end()) return;
  LiveRequest& request = *found->second;
  if (request.head.summary.kind == RequestKind::call && request.timeline.attempts.empty()) {
    version->second->app->starts.user_code.add(
        std::max(span.start - request.head.summary.created_at, Duration{}));
  }
  AttemptRecord attempt{std::string{span.function}, span.serial, span.hop, span.attempt,
                        number_of(span.executor),   span.start,  span.end, std::string{span.error}};
  if (books_.cluster != nullptr) attempt.node = books_.cluster->name_of(span.node);
  if (!request.is_ending && !request.is_stored)
    return void(request.timeline.add(std::move(attempt)));
  if (!request.timeline.add(attempt)) return;
  if (request.is_ending) return request.late_attempts.push_back({span.request, std::move(attempt)});
  // A row that came after its record had expired would stay for ever.
  if (later(*request.head.summary.ended_at, books_.options.retention) < span.end + 1min) return;
  const ServedApp& app = *version->second->app;
  app.storage->journal.add(
      {.app = app.slot, .late_attempts = {{span.request, std::move(attempt)}}, .may_fail = true});
}

std::optional<Tracker::Ending> Tracker::begin_end(Ended ended) {
  const auto found = books_.requests.find(ended.outcome.request);
  if (found == books_.requests.end() || !found->second->is_running()) return std::nullopt;
  return Ending{found->second, std::move(ended), books_.node->now()};
}

void Tracker::on_ended(std::vector<Ended> ended) {
  for (Ended& one : ended) {
    std::unique_lock lock{books_.mutex};
    if (books_.phase == Books::Phase::stopped) return;
    auto ending = begin_end(std::move(one));
    lock.unlock();
    if (ending) conclude(std::move(*ending));
  }
}

void Tracker::conclude(Ending ending) {
  LiveRequest& request = *ending.request;
  const bool is_durable = request.head.summary.is_durable;
  const bool has_succeeded = ending.ended.outcome.state == Outcome::State::succeeded;
  if (!is_durable && (has_succeeded || request.is_of_route))
    return tell(std::move(ending), false, false);
  const AppStoragePtr storage = request.version->app->storage;
  if (!is_durable && journal_refusal(storage->journal))
    return tell(std::move(ending), false, false);
  JournalEntry entry{.app = request.version->app->slot, .may_fail = !is_durable};
  {
    const std::lock_guard lock{books_.mutex};
    request.is_ending = true;
    entry.requests.push_back(write_of(ending));
  }
  const bool has_last = std::exchange(ending.ended.last, {}) != nullptr;
  entry.done = [this, ending = std::move(ending), has_last](const std::string& error) mutable {
    tell(std::move(ending), error.empty(), error.empty() && has_last);
  };
  storage->journal.add(std::move(entry));
}

void Tracker::record(Changes changes, std::function<void()> stored) {
  std::unique_lock lock{books_.mutex};
  if (books_.phase == Books::Phase::stopped) return;
  const auto found = books_.versions_by_number.find(changes.deployment);
  if (found == books_.versions_by_number.end()) {
    lock.unlock();
    // In a cluster its app has moved, and what waits for the commit batch must not go on.
    if (books_.cluster == nullptr) stored();
    return;
  }
  ServedVersion& version = *found->second;
  const AppStoragePtr storage = version.app->storage;
  if (storage->is_closed) return;
  note_progress(version, changes);

  // Only the last word on each request is written.
  std::map<RequestId, CheckpointPtr> running;
  for (auto& [trigger, first] : std::exchange(changes.fired, {})) {
    const LivePtr request = make(version, RequestKind::firing, trigger, *first, books_.node->now());
    request->head.summary.is_durable = true;
    request->share = Permit{version.app->admitted};
    // Its objects may be any visitor's, and the old version cannot be tried on them.
    if (!version.handle.plan->spec.routes.empty())
      request->attribution.kind = FailureAttribution::Kind::none;
    if (enter(request, changes.deployment)) running[first->request] = first;
  }
  for (const CheckpointPtr& checkpoint : std::exchange(changes.checkpoints, {})) {
    running[checkpoint->request] = checkpoint;
  }
  JournalEntry entry{.app = version.app->slot};
  std::vector<Ending> endings;
  for (Ended& ended : std::exchange(changes.ended, {})) {
    running.erase(ended.outcome.request);
    auto ending = begin_end(std::move(ended));
    if (!ending) continue;
    if (ending->request->head.summary.is_durable) {
      ending->request->is_ending = true;
      entry.requests.push_back(write_of(*ending));
    }
    endings.push_back(std::move(*ending));
  }
  for (auto& [id, checkpoint] : running) {
    const LivePtr request = books_.find_request(id);
    if (!request || !request->head.summary.is_durable || !request->is_running()) continue;
    entry.requests.push_back(write_of(*request, std::move(checkpoint)));
  }
  lock.unlock();

  if (has_lasting_effects(changes)) entry.lasting = std::make_unique<Changes>(std::move(changes));
  entry.done = [this, endings = std::move(endings), stored = std::move(stored)](auto&) mutable {
    stored();
    for (Ending& ending : endings) {
      if (ending.request->head.summary.is_durable) {
        const bool has_last = ending.ended.last != nullptr;
        tell(std::move(ending), true, has_last);
      } else {
        conclude(std::move(ending));
      }
    }
  };
  if (entry.lasting || !entry.requests.empty()) return storage->journal.add(std::move(entry));
  entry.done({});
}

void Tracker::tell(Ending ending, bool is_stored, bool is_retryable) {
  LiveRequest& request = *ending.request;
  RequestSummary& summary = request.head.summary;
  Outcome& outcome = ending.ended.outcome;

  std::unique_lock lock{books_.mutex};
  if (request.version->app->storage->is_closed) return;
  note_end(summary, outcome, ending.at, is_retryable);
  request.is_stored = is_stored;
  request.is_ending = false;
  request.share = {};
  is_stored ? request.puts.clear() : keep_taken_puts(request, ending.ended);
  request.blobs.reset();
  keep_recent(ending);
  const VersionPtr version = std::move(request.version);
  ServedApp& app = *version->app;
  if (!summary.is_durable) {
    app.non_durable.back()->place = request.place;
    app.non_durable[request.place] = app.non_durable.back();
    app.non_durable.pop_back();
  }
  --version->active_requests;
  --app.active_requests;
  --books_.active_requests;
  ++count_of(app.counts, summary.state);
  if (summary.late_objects == 0) judge_end(books_, *version, request, outcome);
  app.request_time.add(ending.at - summary.created_at);
  auto late = std::exchange(request.late_attempts, {});
  const auto waiters = std::exchange(request.waiters, {});
  const auto caller = std::exchange(request.caller, {});
  lock.unlock();

  ending.ended.last.reset();
  if (is_stored && !late.empty()) {
    app.storage->journal.add({.app = app.slot, .late_attempts = std::move(late), .may_fail = true});
  }
  if (summary.state == RequestState::failed) {
    log(LogLevel::warn, "the request failed: " + summary.error, {app.name(), summary.id});
  }
  RequestResult result{summary.id, summary.state, summary.is_timed_out, std::move(outcome.error),
                       std::move(outcome.replies)};
  for (const auto& [number, waiter] : waiters) {
    if (waiter.timer) books_.timers.cancel(*waiter.timer);
    waiter.wake(&result);
  }
  if (caller) caller(std::move(result));
}

void Tracker::keep_recent(const Ending& ending) {
  LiveRequest& request = *ending.request;
  ServedApp& app = *request.version->app;
  if (app.is_deleted) return void(books_.requests.erase(request.head.summary.id));

  request.footprint = copy_result(request, ending.ended.outcome.replies) +
                      request.head.summary.error.size() + request.timeline.error_bytes() +
                      request.timeline.attempts.capacity() * sizeof(AttemptRecord);
  for (const auto& param : request.params) {
    request.footprint += sizeof param + param.first.size() + param.second.size();
  }
  for (const auto& [key, digest] : request.puts) {
    request.footprint += sizeof(decltype(request.puts)::value_type) + key.size() + digest.size();
  }
  while (!app.recent.empty() && (app.recent.size() >= limits::recent_requests ||
                                 app.recent_size + request.footprint > limits::recent_size)) {
    const LivePtr& oldest = app.recent.front();
    // A retry may have taken its place.
    const auto listed = books_.requests.find(oldest->head.summary.id);
    if (listed != books_.requests.end() && listed->second == oldest) books_.requests.erase(listed);
    app.recent_size -= oldest->footprint;
    app.recent.pop_front();
  }
  app.recent.push_back(ending.request);
  app.recent_size += request.footprint;
}

}  // namespace sakia::impl
