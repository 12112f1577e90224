#include "actors/requests/request_recorder.hpp"

#include "actors/apps/limits.hpp"
#include "actors/apps/rollout_checks.hpp"
#include "core/log.hpp"
#include "core/units.hpp"
#include "executor/executor_kind.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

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

/// Forgets the keys of the puts that came too late, so that their repeats are refused too.
void keep_taken_puts(LiveRequest& request, const Ended& ended) {
  if (request.puts.empty()) return;
  std::set<std::string_view> taken{ended.put_keys.begin(), ended.put_keys.end()};
  if (ended.last) taken.insert(ended.last->put_keys.begin(), ended.last->put_keys.end());
  std::erase_if(request.puts, [&](const auto& put) { return !taken.contains(put.first); });
}

void note_progress(ServedVersion& version, const Changes& changes) {
  const std::uint64_t waiting = changes.waiting_objects.value_or(version.waiting_objects);
  const std::uint64_t before = std::exchange(version.waiting_objects, waiting);
  if (waiting != before) *version.app->waiting_objects += waiting - before;
  version.has_backlog = changes.has_backlog.value_or(version.has_backlog);
  for (const Watermark& one : changes.watermarks) version.app->watermarks[one.trigger] = one;
}

/// The node has moved a running request to that version.
void reassign(LiveRequest& request, VersionPtr version) {
  --request.version->active_requests;
  ++version->active_requests;
  request.head.deployment = version->stored.number;
  request.head.summary.version = version->stored.hash;
  request.version = std::move(version);
}

bool has_lasting_effects(const Changes& changes) {
  return !(changes.persisted.empty() && changes.streams.empty() &&
           changes.new_outbox_entries.empty() && changes.delivered_outbox_entries.empty() &&
           changes.edits.empty() && changes.sink_objects.empty() && changes.sink_positions.empty());
}

bool stores_nothing(const JournalEntry& entry) {
  return !entry.lasting && entry.requests.empty() && entry.new_calls.empty() &&
         entry.positions.empty();
}

/// A rollout's replay must have no effect.
void add_calls(JournalEntry& entry, const LiveRequest& parent, std::vector<DetachedCall> calls) {
  if (parent.attribution.kind != FailureAttribution::Kind::replay)
    ChildOutbox::add(entry, std::move(calls));
}

/// For a call that was in the checkpoint before.
bool has_started(const ChildCall& call, const Checkpoint& next) {
  if (next.delta) return std::ranges::count(next.delta->ended_children, call.number) > 0;
  return std::ranges::count(next.children, call.number, &ChildCall::number) == 0;
}

/// A request that is not durable is lost in a crash. If part of a commit of it may outlast that, so
/// must its calls up to there. One call alone is stored or lost as a whole.
void add_calls_of_non_durable(JournalEntry& entry, LiveRequest& parent,
                              const Checkpoint& checkpoint, bool has_other_effects) {
  std::vector<DetachedCall>& calls = parent.unstored_calls;
  std::erase_if(calls, [&](const DetachedCall& one) { return has_started(one.call, checkpoint); });
  for (DetachedCall& one : detached_calls(&checkpoint)) {
    if (one.call.number > parent.last_seen_call) calls.push_back(std::move(one));
  }
  parent.last_seen_call = checkpoint.last_child;
  if (has_other_effects || calls.size() > 1) add_calls(entry, parent, std::exchange(calls, {}));
}

std::uint64_t size_on_disk(const Checkpoint::Late& late) {
  std::uint64_t size = limits::late_request_overhead;
  for (const ObjectPtr& object : late.objects) {
    const ObjectRef& ref = object->ref();
    size += limits::late_object_overhead + ref.key.size() + ref.group.size() + ref.size;
  }
  return size;
}

}  // namespace

void RequestRecorder::on_start(AppId version, StartPhase phase, Duration took) {
  const ServedVersion* found = has_stopped() ? nullptr : apps_.find_version(version);
  if (found == nullptr) return;
  Metrics::Starts& starts = found->app->starts;
  (phase == StartPhase::boot ? starts.boot : starts.ready).add(took);
}

void RequestRecorder::on_span(const Span& span) {
  const ServedVersion* version = has_stopped() ? nullptr : apps_.find_version(span.version);
  if (version == nullptr) return;
  LiveRequest* request = requests_.peek(span.request);
  if (request != nullptr && (span.published || request->has_published))
    events_.on_span(*request, span);
  if (span.published) return;
  Metrics::Function& function = *version->functions[span.function_index];
  ++(span.error.empty() ? function.done : function.failed);
  function.attempt_time.add(span.end - span.start);
  version->app->call_lengths.add(0, span.end - span.start);

  if (request == nullptr) return;
  ServedApp& app = *version->app;
  const RequestSummary& summary = request->head.summary;
  if (summary.kind == RequestKind::call && request->timeline.attempts.empty()) {
    app.starts.user_code.add(std::max(span.start - summary.created_at, Duration{}));
  }
  AttemptRecord attempt{std::string{span.function}, span.serial, span.hop, span.attempt,
                        number_of(span.executor),   span.start,  span.end, std::string{span.error}};
  if (context_.cluster != nullptr) attempt.node = context_.cluster->name_of(span.node);
  if (!request->is_ending && !request->is_stored) {
    return void(request->timeline.add(std::move(attempt)));
  }
  if (!request->timeline.add(attempt)) return;
  if (request->is_ending) {
    return request->late_attempts.push_back({span.request, std::move(attempt)});
  }
  // A row that came after its record had expired would stay for ever.
  const Time expiry = later(*summary.ended_at, context_.options.retention);
  if (expiry < span.end + std::chrono::minutes{1}) return;
  app.storage->journal.add(
      {.app = app.slot, .late_attempts = {{span.request, std::move(attempt)}}, .may_fail = true});
}

void RequestRecorder::on_ended(std::vector<Ended> ended) {
  if (has_stopped()) return;
  for (Ended& one : ended) {
    if (auto ending = begin_end(std::move(one))) conclude(std::move(*ending));
  }
}

void RequestRecorder::record(Changes changes, std::function<void()> stored) {
  if (has_stopped()) return;
  const VersionPtr version = apps_.find_version(changes.deployment);
  if (!version) {
    // In a cluster its app has moved, and what waits for the batch must not go on.
    if (context_.cluster == nullptr) stored();
    return;
  }
  const ServedApp& app = *version->app;
  if (app.storage->is_closed) return;
  note_progress(*version, changes);

  // Only the last word on each request is written.
  std::map<RequestId, CheckpointPtr> running;
  for (auto& [trigger, first] : std::exchange(changes.fired, {})) {
    if (add_firing(*version, trigger, *first)) running[first->request] = first;
  }
  for (const CheckpointPtr& checkpoint : std::exchange(changes.checkpoints, {})) {
    running[checkpoint->request] = checkpoint;
  }
  JournalEntry entry{.app = app.slot};
  ChildOutbox::add(entry, std::exchange(changes.edge_calls, {}));
  std::vector<Ending> endings;
  for (Ended& ended : std::exchange(changes.ended, {})) {
    running.erase(ended.outcome.request);
    auto ending = begin_end(std::move(ended));
    if (!ending) continue;
    add_calls(entry, *ending->request, std::exchange(ending->ended.unstarted, {}));
    if (ending->request->is_durable()) add_end(entry, *ending);
    endings.push_back(std::move(*ending));
  }
  const bool is_lasting = has_lasting_effects(changes);
  for (auto& [id, checkpoint] : running) {
    LiveRequest* request = requests_.peek(id);
    if (request == nullptr || !request->is_running()) continue;
    add_checkpoint(entry, *request, version, std::move(checkpoint), is_lasting);
  }
  sources_.complete(version->app, entry);
  if (is_lasting) entry.lasting = std::make_unique<Changes>(std::move(changes));

  auto go_on = [this, endings = std::move(endings),
                stored = std::move(stored)](const std::string& /*error*/) mutable {
    stored();
    for (Ending& ending : endings) {
      const bool has_last = ending.ended.last != nullptr;
      ending.request->is_durable() ? announce(std::move(ending), true, has_last)
                                   : conclude(std::move(ending));
    }
  };
  if (stores_nothing(entry)) return go_on({});
  entry.done = context_.strand.on_loop(std::move(go_on));
  write(version->app, std::move(entry));
}

void RequestRecorder::add_checkpoint(JournalEntry& entry, LiveRequest& request,
                                     const VersionPtr& version, CheckpointPtr checkpoint,
                                     bool has_other_effects) const {
  const bool is_stalled = SourceRecords::on_checkpoint(request, *checkpoint);
  if (request.version != version) {
    reassign(request, version);
  } else if (is_stalled) {
    // Such a request never ends, and yet its version may be at fault.
    const RequestSummary& summary = request.head.summary;
    judge(*version,
          {version->stored.number, summary.entry, summary.created_at, context_.now(), true}, {});
  }
  if (request.is_durable()) {
    entry.requests.push_back(request.next_write(std::move(checkpoint)));
  } else {
    add_calls_of_non_durable(entry, request, *checkpoint, has_other_effects);
  }
}

void RequestRecorder::write(const ServedAppPtr& app, JournalEntry entry) {
  sources_.watch(app, entry);
  outbox_.write(app->storage, std::move(entry));
}

void RequestRecorder::on_sinks(std::uint64_t deployment, std::vector<SinkStatus> sinks) {
  const VersionPtr version = has_stopped() ? nullptr : apps_.find_version(deployment);
  if (version) version->app->sinks = std::move(sinks);
}

void RequestRecorder::on_distant_ends(std::uint64_t deployment, FunctionIndex entry,
                                      std::uint64_t succeeded, std::uint64_t failed) {
  const VersionPtr version = has_stopped() ? nullptr : apps_.find_version(deployment);
  if (!version) return;
  version->app->counts.succeeded += succeeded;
  version->app->counts.failed += failed;
  using enum FailureAttribution::Kind;
  const Plan& plan = *version->handle.plan;
  judge_distant({deployment, plan.functions.at(entry).spec.name,
                 plan.spec.routes.empty() ? direct : suspicion},
                {succeeded, failed});
}

void RequestRecorder::judge_distant(const EndKind& kind, const RequestCounts& ends) const {
  const VersionPtr version = has_stopped() ? nullptr : apps_.find_version(kind.version);
  if (!version) return;
  using enum FailureAttribution::Kind;
  if (kind.attribution == suspicion) {
    version->app->rollout.count_distant_failures(kind.version, ends.failed);
  }
  const FailureAttribution attribution{kind.attribution == direct ? direct : none};
  const Time now = context_.now();
  Rollout::End end{kind.version, kind.entry, now, now};
  // The failures are spread evenly, since their order is not known.
  for (std::uint64_t all = ends.succeeded + ends.failed, i = 0; i < all; ++i) {
    end.has_failed = (i + 1) * ends.failed / all > i * ends.failed / all;
    judge(*version, end, attribution);
  }
}

std::optional<RequestRecorder::Ending> RequestRecorder::begin_end(Ended ended) const {
  LivePtr request = requests_.find(ended.outcome.request);
  if (!request || !request->is_running()) return std::nullopt;
  return Ending{std::move(request), std::move(ended), context_.now()};
}

bool RequestRecorder::add_firing(const ServedVersion& version, const std::string& trigger,
                                 const Checkpoint& first) {
  const RequestKind kind = first.source ? RequestKind::record : RequestKind::firing;
  const LivePtr request = LiveRequest::make(version, kind, trigger, first, context_.now());
  request->head.summary.is_durable = true;
  request->permit = Permit{version.app->admitted};
  // Its objects may be any visitor's, and the old version cannot be tried on them.
  if (!version.handle.plan->spec.routes.empty()) {
    request->attribution.kind = FailureAttribution::Kind::none;
  }
  return requests_.add(request);
}

void RequestRecorder::keep_if_late(LiveRequest& request, Ended& ended) const {
  if (!ended.last || !ended.last->late || ended.outcome.state == Outcome::State::cancelled) return;
  const ServiceOptions& options = context_.options;
  RequestSummary& summary = request.head.summary;
  ServedApp& app = *request.version->app;
  summary.late_objects = ended.last->late->objects.size();
  const std::uint64_t size = size_on_disk(*ended.last->late);
  if (app.late_size + size <= options.late_quota) {
    app.late_size += summary.kept_size = size;
    return;
  }
  ended.outcome.error += "; the app's late objects fill its late_quota of " +
                         format_size(options.late_quota) + ", so these are kept for only " +
                         format_duration(options.retention);
}

void RequestRecorder::add_end(JournalEntry& entry, Ending& ending) const {
  LiveRequest& request = *ending.request;
  request.is_ending = true;
  SourceRecords::on_storing_end(request, ending.ended, context_.options.late_quota);
  if (request.is_forgotten(ending.ended.outcome.state == Outcome::State::succeeded)) {
    if (request.blobs) {
      entry.requests.push_back({.head = request.head, .blobs = request.blobs, .erases = true});
    }
    return;
  }
  keep_if_late(request, ending.ended);
  keep_taken_puts(request, ending.ended);
  RequestWrite write = request.next_write(ending.ended.last);
  note_end(write.head.summary, ending.ended.outcome, ending.at, ending.ended.last != nullptr);
  write.body.replies = ending.ended.outcome.replies;
  entry.requests.push_back(std::move(write));
}

void RequestRecorder::conclude(Ending ending) {
  const LiveRequest& request = *ending.request;
  const ServedApp& app = *request.version->app;
  const bool has_succeeded = ending.ended.outcome.state == Outcome::State::succeeded;
  JournalEntry entry{.app = app.slot, .may_fail = !request.is_durable()};
  add_calls(entry, request, std::exchange(ending.ended.unstarted, {}));
  const bool needs_no_record =
      request.is_durable() ? request.is_forgotten(has_succeeded) && !request.blobs
                           : has_succeeded || request.is_of_route || app.storage->write_refusal();
  if (needs_no_record) {
    if (!entry.new_calls.empty()) outbox_.write(app.storage, std::move(entry));
    return announce(std::move(ending), false, false);
  }
  const ServedAppPtr owner = request.version->app;
  add_end(entry, ending);
  sources_.complete(owner, entry);
  const bool has_last = std::exchange(ending.ended.last, {}) != nullptr;
  entry.done = context_.strand.on_loop(
      [this, ending = std::move(ending), has_last](const std::string& error) mutable {
        announce(std::move(ending), error.empty(), error.empty() && has_last);
      });
  write(owner, std::move(entry));
}

void RequestRecorder::announce(Ending ending, bool is_stored, bool is_retryable) {
  LiveRequest& request = *ending.request;
  RequestSummary& summary = request.head.summary;
  Outcome& outcome = ending.ended.outcome;
  if (request.version->app->storage->is_closed) return;
  note_end(summary, outcome, ending.at, is_retryable);
  is_stored = is_stored && !request.is_forgotten(summary.state == RequestState::succeeded);
  request.is_stored = is_stored;
  request.is_ending = false;
  request.permit = {};
  is_stored ? request.puts.clear() : keep_taken_puts(request, ending.ended);
  request.blobs.reset();
  request.unstored_calls.clear();
  ending.ended.last.reset();

  const VersionPtr version = requests_.finish(ending.request, outcome.replies);
  ServedApp& app = *version->app;
  ++count_of(app.counts, summary.state);
  app.call_lengths.add(1, {});
  app.request_time.add(ending.at - summary.created_at);
  if (summary.late_objects == 0 && summary.state != RequestState::cancelled) {
    const bool has_failed = summary.state == RequestState::failed ||
                            has_answered_5xx(*version->handle.plan, summary.entry, outcome);
    judge(*version,
          {version->stored.number, summary.entry, summary.created_at, ending.at, has_failed},
          request.attribution);
  }
  if (auto late = std::exchange(request.late_attempts, {}); is_stored && !late.empty()) {
    app.storage->journal.add({.app = app.slot, .late_attempts = std::move(late), .may_fail = true});
  }
  if (summary.state == RequestState::failed) {
    log(LogLevel::warn, "the request failed: " + summary.error, {app.name(), summary.id});
  }

  sources_.on_ended(version->app, request);

  RequestResult result{summary.id, summary.state, summary.is_timed_out, std::move(outcome.error),
                       std::move(outcome.replies)};
  for (const auto& [number, waiter] : std::exchange(request.waiters, {})) {
    if (waiter.timer) context_.strand.cancel(*waiter.timer);
    waiter.wake(&result);
  }
  if (const auto caller = std::exchange(request.caller, {})) caller(std::move(result));
}

void RequestRecorder::judge(const ServedVersion& version, const Rollout::End& end,
                            const FailureAttribution& attribution) const {
  if (auto& follower = version.app->follower) {
    RequestCounts& ends = follower->ends[{end.version, std::string{end.entry}, attribution.kind}];
    ++(end.has_failed ? ends.failed : ends.succeeded);
  } else if (auto reason = version.app->rollout.count(end, attribution)) {
    roll_back_(version.app, std::move(*reason));
  }
}

}  // namespace sakia::impl
