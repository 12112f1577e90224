#include "buckets/workflow/workflow_engine.hpp"

#include "buckets/workflow/late_objects.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// A bucket actor's failures, after which an object's request, or all that it holds, fail.
constexpr int most_crashes_per_object = 3;
constexpr int most_crashes_in_a_row = 10;

RequestId request_of(const event::Started& e) { return e.key.request; }
RequestId request_of(const event::Continued& e) { return e.to->request->id; }
RequestId request_of(const event::Committed& e) { return e.key.request; }
RequestId request_of(const event::GaveUp& e) { return e.invocation->request->id; }
RequestId request_of(const event::Persisted& e) { return e.request; }

std::optional<FunctionIndex> finished_by(const event::Committed& e) { return e.function; }
std::optional<FunctionIndex> finished_by(const event::GaveUp& e) { return e.invocation->function; }
std::optional<FunctionIndex> finished_by(const auto& /*other*/) { return std::nullopt; }

}  // namespace

WorkflowEngine::WorkflowEngine(std::shared_ptr<const Plan> plan, std::shared_ptr<AppStore> store,
                               std::uint64_t origin, Host host,
                               std::shared_ptr<CollectionAccess> access, std::size_t most_firings)
    : scope_{std::move(plan), std::move(store), host},
      last_firing_{origin, 0},
      most_firings_{most_firings} {
  if (access) {
    scope_.validator =
        std::make_unique<TransactionValidator>(*scope_.plan, std::move(access), scope_.out.orders);
  }
}

template <class RequestEvent>
void WorkflowEngine::on(RequestEvent& event) {
  Entry* entry = find(request_of(event));
  if (entry == nullptr) return;
  if (const auto function = finished_by(event)) inputs_.on_finishing(entry->sender, *function);
  entry->request.on(event);
  settle(*entry);
}

void WorkflowEngine::on(event::Persisted& persisted) {
  persisted.request == RequestId{} ? on_edits_persisted(persisted.error)
                                   : on<event::Persisted>(persisted);
}

void WorkflowEngine::persist_edits() {
  TransactionValidator& validator = *scope_.validator;
  if (validator.is_storing() || !validator.has_unsaved()) return;
  scope_.out.persists.emplace_back(validator.propose()).sends =
      std::exchange(scope_.tied_sends, {});
}

void WorkflowEngine::on_edits_persisted(const std::string& error) {
  TransactionValidator& validator = *scope_.validator;
  std::set<RequestId> failed;
  if (error.empty()) {
    validator.on_written();
  } else {
    failed = validator.on_unwritten();
    scope_.tied_sends.clear();
  }
  const std::string cause = "cannot store its writes to collections: " + error;
  for (Outcome& outcome : std::exchange(tied_outcomes_, {})) {
    if (failed.contains(outcome.request))
      outcome = {outcome.request, Outcome::State::failed, cause};
    if (validator.is_tied(outcome.request)) {
      tied_outcomes_.push_back(std::move(outcome));
    } else {
      scope_.out.news.emplace_back(Ended{std::move(outcome)});
    }
  }
  for (const RequestId id : failed) {
    if (Entry* entry = find(id)) end(*entry, Outcome::State::failed, cause);
  }
}

void WorkflowEngine::apply(Event event) {
  std::visit([this](auto& which) { on(which); }, event);
  busy_with_.reset();
  settle_shared();
}

void WorkflowEngine::advance(Time now) {
  note_backlog();
  scope_.now = now;
  if (next_timer() > now) return;
  // Gathered first, as a trigger may ask for a time that has passed.
  std::vector<RequestId> due;
  for (auto alarm = alarms_.begin(); alarm != alarms_.end() && alarm->first <= now; ++alarm) {
    due.push_back(alarm->second);
  }
  for (const RequestId id : due) {
    Entry& entry = *find(id);
    if (entry.request.deadline <= now) {
      time_out(entry);
      continue;
    }
    entry.request.ring_timers();
    settle(entry);
  }
  busy_with_.reset();
  shared_.ring_timers();
  settle_shared();
}

Time WorkflowEngine::next_timer() const {
  const Time next = std::min(
      {alarms_.empty() ? never : alarms_.begin()->first, shared_.next_timer(), commit_batch_at_});
  if (!drain_) return next;
  return std::min(
      {next, drain_->deadline, drain_->flushes.empty() ? never : drain_->flushes.begin()->first});
}

ObjectPtr WorkflowEngine::find(RequestId request, BucketIndex bucket,
                               const std::string& key) const {
  const auto found = requests_.find(request);
  return found == requests_.end() ? nullptr : found->second.request.find(bucket, key);
}

WorkflowEngine::Entry* WorkflowEngine::find(RequestId request) {
  busy_with_ = request;
  const auto found = requests_.find(request);
  return found == requests_.end() ? nullptr : &found->second;
}

void WorkflowEngine::on(event::Cancel& cancel) {
  Entry* entry = find(cancel.request);
  if (entry != nullptr) end(*entry, Outcome::State::cancelled, cancelled_text);
}

void WorkflowEngine::on(event::Drain& drain) {
  if (!drain_) drain_ = Drain{};
  ++drain_->callers;
  if (!drain.timeout) return;
  drain_->deadline = std::min(drain_->deadline, later(scope_.now, *drain.timeout));
}

void WorkflowEngine::on(event::Decided& decided) {
  std::vector<ObjectPtr> inputs;
  std::set<RequestId> owners;
  for (const HeldId& held : decided.objects) {
    crashes_[decided.trigger].forget(held.object);
    Entry* entry = find(held.request);
    if (entry == nullptr) continue;  // Its request has failed or been cancelled.
    ObjectPtr object = entry->request.take_from(decided.trigger, held.object);
    if (!object) continue;
    inputs.push_back(std::move(object));
    owners.insert(held.request);
  }
  const FunctionIndex function = scope_.plan->triggers[decided.trigger].run;
  if (decided.fire && owners.size() == 1) {
    requests_.at(*owners.begin()).request.invoke(function, std::move(inputs), decided.trigger);
  } else if (decided.fire && owners.size() > 1) {
    for (const RequestId owner : owners) requests_.at(owner).request.note_effect();
    fire(decided.trigger, std::move(inputs), {});
  }
  for (const RequestId owner : owners) settle(requests_.at(owner));
}

void WorkflowEngine::on(event::ActorRestarted& restarted) {
  const TriggerIndex actor = restarted.trigger;
  const std::string error =
      describe_trigger(*scope_.plan, actor) + " failed: its bucket actor " + restarted.cause;
  scope_.out.warnings.push_back({error + "; it starts again"});
  Crashes& crashes = crashes_[actor];
  if (const auto culprit = restarted.culprit) {
    if (++crashes.by_culprit[culprit->object] == most_crashes_per_object) {
      crashes.forget(culprit->object);
      if (Entry* entry = find(culprit->request)) end(*entry, Outcome::State::failed, error);
    }
  } else {
    ++crashes.in_a_row;
  }

  std::erase_if(scope_.out.handoffs, [&](const Handoff& h) { return h.trigger == actor; });
  std::vector<Handoff> objects;
  std::vector<Handoff> closings;
  std::vector<Entry*> holders;
  for (auto& [id, entry] : requests_) {
    const TriggerHost* host = entry.request.actor_proxy(actor);
    if (host == nullptr || host->held_count() == 0) continue;
    holders.push_back(&entry);
    for (ObjectPtr& object : host->held()) objects.push_back({actor, id, std::move(object)});
    if (host->is_closed()) closings.push_back({actor, id, nullptr});
  }
  if (crashes.in_a_row >= most_crashes_in_a_row) {
    crashes = {};
    for (Entry* entry : holders) end(*entry, Outcome::State::failed, error);
    return;
  }
  std::sort(objects.begin(), objects.end(),
            [](const auto& a, const auto& b) { return a.object->ref().id < b.object->ref().id; });
  auto& handoffs = scope_.out.handoffs;
  handoffs.insert(handoffs.end(), objects.begin(), objects.end());
  handoffs.insert(handoffs.end(), closings.begin(), closings.end());
}

WorkflowEngine::Entry& WorkflowEngine::open(RequestInfo info,
                                            std::shared_ptr<std::uint64_t> shared_count) {
  const RequestId id = info.id;
  Entry& entry =
      requests_.try_emplace(id, scope_, std::move(info), std::move(shared_count)).first->second;
  entry.sender = inputs_.add(scope_.now);
  busy_with_ = id;
  return entry;
}

WorkflowEngine::Entry& WorkflowEngine::open_firing(Params params) {
  ++last_firing_.serial;
  // A server takes new requests while it waits to drain, and their firings are no runaway cycle.
  const bool is_draining = drain_ && (drain_->has_closed || !scope_.is_server);
  Entry& entry =
      open({last_firing_, std::move(params)}, is_draining ? drain_->invocation_count : nullptr);
  count_as_firing(entry);
  if (scope_.is_server) {
    entry.is_new = true;
    entry.request.start_when_stored();
  } else {
    scope_.out.news.emplace_back(news::Fired{last_firing_});
    // Its inputs may come from commits that are not stored yet.
    TransactionValidator* validator = scope_.validator.get();
    if (validator != nullptr && (validator->has_unsaved() || validator->is_storing()))
      validator->tie(last_firing_);
  }
  return entry;
}

void WorkflowEngine::count_as_firing(Entry& entry) {
  entry.is_firing = true;
  ++firing_count_;
}

void WorkflowEngine::fail_firing(std::string error, std::optional<Checkpoint::Late> late) {
  Entry& entry = open_firing({});
  if (late && scope_.is_server) {
    entry.fired_by = late->trigger + ":late";
    entry.last = std::make_shared<const Checkpoint>(
        Checkpoint{.request = entry.id, .late = std::move(late)});
  }
  end(entry, Outcome::State::failed, std::move(error));
}

void WorkflowEngine::fire(TriggerIndex trigger, std::vector<ObjectPtr> inputs, Params params) {
  const TriggerPlan& planned = scope_.plan->triggers[trigger];
  Entry& entry = open_firing(std::move(params));
  if (scope_.is_server) entry.fired_by = planned.name;
  entry.request.invoke(planned.run, std::move(inputs), trigger);
  settle(entry);
}

void WorkflowEngine::pass_cross_request_object(Entry& entry,
                                               CrossRequestObject cross_request_object) {
  const Time rank = inputs_.rank_of(entry.sender, cross_request_object);
  if (!shared_.has(cross_request_object.trigger))
    return next_commit_batch_.forwarded.push_back(
        make_outbox_entry(entry, cross_request_object, rank));
  if (is_full() || !inputs_.is_next(cross_request_object.trigger, entry.sender.position)) {
    if (scope_.is_server)
      cross_request_object.outbox_entry = make_outbox_entry(entry, cross_request_object, rank);
    inputs_.push(std::move(cross_request_object), entry.sender.position, rank);
  } else if (std::string error = shared_.give(cross_request_object); !error.empty()) {
    entry.request.fail(std::move(error));
  }
}

void WorkflowEngine::settle(Entry& entry) {
  if (!scope_.cross_request_objects.empty()) inputs_.on_sending(entry.sender, scope_.now);
  for (CrossRequestObject& cross_request_object : scope_.cross_request_objects)
    pass_cross_request_object(entry, std::move(cross_request_object));
  scope_.cross_request_objects.clear();
  if (!entry.request.settle()) {
    inputs_.update(entry.sender, entry.request, scope_.now);
    if (scope_.is_server && entry.request.needs_checkpoint() &&
        !std::exchange(entry.is_listed, true)) {
      unsaved_.push_back(entry.id);
    }
    return set_alarm(entry, std::min(entry.request.deadline, entry.request.next_timer()));
  }
  const std::string& error = entry.request.error();
  end(entry, error.empty() ? Outcome::State::succeeded : Outcome::State::failed, error);
}

void WorkflowEngine::time_out(Entry& entry) {
  end(entry, Outcome::State::timed_out,
      "the request passed its deadline of " + format_duration(entry.request.timeout) + "; " +
          entry.request.describe_activity());
}

void WorkflowEngine::end(Entry& entry, Outcome::State state, std::string error) {
  const RequestId id = entry.id;
  Outcome outcome{.request = id, .state = state, .error = std::move(error)};
  if (state == Outcome::State::succeeded) outcome.replies = entry.request.take_replies();
  entry.request.close_actors();
  if (entry.request.has_unfinished()) scope_.cancel({id, {}});
  if (scope_.is_server) {
    end_on_server(entry, std::move(outcome));
  } else if (scope_.validator && scope_.validator->is_tied(id)) {
    tied_outcomes_.push_back(std::move(outcome));
  } else {
    report(std::move(outcome), entry.is_firing);
  }
  set_alarm(entry, never);
  inputs_.remove(entry.sender);
  if (entry.is_firing) --firing_count_;
  requests_.erase(id);
}

void WorkflowEngine::report(Outcome outcome, bool is_firing) {
  const bool has_room = inputs_.size() < limits::waiting_objects;
  if (has_room || is_firing || outcome.state != Outcome::State::succeeded) {
    scope_.out.news.emplace_back(Ended{std::move(outcome)});
  } else {
    held_outcomes_.push_back(std::move(outcome));
  }
}

void WorkflowEngine::set_alarm(Entry& entry, Time time) {
  if (entry.alarm == time) return;
  if (entry.alarm != never) alarms_.erase({entry.alarm, entry.id});
  if (time != never) alarms_.emplace(time, entry.id);
  entry.alarm = time;
}

void WorkflowEngine::settle_shared() {
  while (take_shared_outbox() || drain_step()) {
  }
  busy_with_.reset();
}

void WorkflowEngine::note_backlog() { shared_.note_backlog(inputs_, is_paused_, is_full()); }

bool WorkflowEngine::is_full() const {
  return firing_count_ + shared_.out.request_count() >= most_firings_;
}

void WorkflowEngine::give_waiting() {
  while (auto cross_request_object = is_full() ? std::nullopt : inputs_.pop()) {
    cross_request_object->object = scope_.renew(*cross_request_object->object);
    shared_.give_or_keep(*cross_request_object);
    if (!cross_request_object->outbox_entry) continue;
    if (new_outbox_entries_.erase(*cross_request_object->outbox_entry) == 0) {
      next_commit_batch_.changes.delivered_outbox_entries.push_back(
          *cross_request_object->outbox_entry);
    }
    shared_.close_deleted();
  }
  if (held_outcomes_.empty() || inputs_.size() >= limits::waiting_objects) return;
  for (Outcome& outcome : std::exchange(held_outcomes_, {})) report(std::move(outcome), false);
}

bool WorkflowEngine::take_shared_outbox() {
  give_waiting();
  if (shared_.out.empty()) return false;

  SharedTriggers::Outbox out = std::exchange(shared_.out, {});
  for (auto& firing : out.firings) {
    fire(firing.trigger, std::move(firing.inputs), std::move(firing.params));
  }
  // A late object is a request of its own, so that any kind of trigger can take it.
  for (const auto& [trigger, object] : out.diverted) {
    const TriggerPlan& planned = scope_.plan->triggers[trigger];
    Entry& entry = open_firing({});
    if (scope_.is_server) entry.fired_by = planned.name + ":late";
    entry.request.pass_on(*planned.late_bucket, object->ref(), object->payload());
    settle(entry);
  }
  for (auto& [trigger, late] : out.late) {
    std::string error = describe_late(*scope_.plan, trigger, late, scope_.is_server);
    fail_firing(std::move(error), std::move(late));
  }
  for (auto& [trigger, refused] : out.refused) {
    auto& [error, late] = refused;
    const std::size_t others = late.objects.size() - 1;
    if (others > 0) error += " (and it refused " + counted(others, "more object") + ")";
    fail_firing(std::move(error), std::move(late));
  }
  for (std::string& error : out.errors) fail_firing(std::move(error), {});
  return true;
}

bool WorkflowEngine::drain_step() {
  if (!drain_) return false;
  auto& flushes = drain_->flushes;
  flushes.erase(flushes.begin(), flushes.upper_bound(scope_.now));
  if (flushes.empty() && drain_->callers == 0) {
    drain_.reset();
    return false;
  }
  if (drain_->deadline <= scope_.now && !requests_.empty()) {
    Entry& entry = requests_.begin()->second;
    end(entry, Outcome::State::timed_out,
        "the drain passed its deadline; " + entry.request.describe_activity());
    return true;
  }
  if (!requests_.empty() || !tied_outcomes_.empty()) return false;
  if (inputs_.awaits_objects()) return false;
  if (shared_.held_count() == 0) {
    if (scope_.is_server && (is_storing_ || has_unsaved())) return false;
    news::Drained drained{drain_->callers};
    for (auto& [deadline, answer] : flushes)
      *drained.answers.emplace_back(std::move(answer)) = true;
    scope_.out.news.emplace_back(std::move(drained));
    drain_.reset();
    return false;
  }
  drain_->has_closed = true;
  if (drain_->deadline > scope_.now) return shared_.close_next();
  shared_.abandon_all("at the drain's deadline");
  return true;
}

}  // namespace sakia::impl
