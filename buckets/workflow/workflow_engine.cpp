#include "buckets/workflow/workflow_engine.hpp"

#include "buckets/workflow/late_objects.hpp"
#include "buckets/workflow/moving_request.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <set>

namespace sakia::impl {
namespace {

RequestId request_of(const event::Started& e) { return e.key.request; }
RequestId request_of(const event::Continued& e) { return e.to->request->id; }
RequestId request_of(const event::Committed& e) { return e.key.request; }
RequestId request_of(const event::GaveUp& e) { return e.invocation->request->id; }
RequestId request_of(const event::Persisted& e) { return e.request; }
RequestId request_of(const event::ChildResult& e) { return e.request; }

std::optional<FunctionIndex> finished_by(const event::Committed& e) { return e.function; }
std::optional<FunctionIndex> finished_by(const event::GaveUp& e) { return e.invocation->function; }
std::optional<FunctionIndex> finished_by(const auto& /*other*/) { return std::nullopt; }

template <class Kind>
concept RequestEvent = requires(const Kind& event) {
  request_of(event);
};

/// What a server lists as the entry of a request for a trigger's late objects.
std::string late_entry(const std::string& trigger) { return trigger + ":late"; }

}  // namespace

WorkflowEngine::WorkflowEngine(std::shared_ptr<const Plan> plan, std::shared_ptr<AppStore> store,
                               std::uint64_t origin, Host host, std::size_t most_firings,
                               const CheckpointPolicy& checkpoint_policy)
    : scope_{std::move(plan), std::move(store), host},
      last_firing_{origin, 0},
      backpressure_{most_firings, shared_, inputs_, scope_.out.news} {
  scope_.checkpoint_policy = checkpoint_policy;
  if (!scope_.plan->sources.empty())
    backpressure_.limit_backlog(scope_.store->budget().memory->limit);
}

template <class Kind>
void WorkflowEngine::pass_to_request(Kind& event) {
  ActiveRequest* active = select(request_of(event));
  if (active == nullptr) return;
  if (const auto function = finished_by(event)) inputs_.on_finishing(active->sender, *function);
  active->request.on(event);
  // The pieces of a batch may take effect out of order.
  if (std::is_same_v<Kind, event::GaveUp> && active->request.is_batch()) {
    inputs_.hold_own_objects(active->sender);
  }
  settle(*active);
}

template <class Other>
void WorkflowEngine::on(Other& event) {
  if constexpr (std::is_same_v<Other, event::Committed>) {
    if (!sink_order_.hold(event) && !commit_order_.hold(event, scope_.now)) pass_to_request(event);
  } else if constexpr (RequestEvent<Other>) {
    pass_to_request(event);
  } else {
    scope_.validator->on(std::move(event));
  }
}

void WorkflowEngine::apply(Event event) {
  std::visit([this](auto& which) { this->on(which); }, event);
  busy_with_.reset();
  settle_shared();
}

void WorkflowEngine::advance(Time now) {
  note_backlog();
  scope_.now = now;
  if (next_timer() > now) return;
  // Gathered first, as a trigger may ask for a time that has passed.
  for (const RequestId id : requests_.due(now)) {
    ActiveRequest& active = *select(id);
    if (active.request.deadline <= now) {
      time_out(active);
      continue;
    }
    active.request.ring_timers();
    settle(active);
  }
  busy_with_.reset();
  shared_.ring_timers();
  settle_shared();
}

void WorkflowEngine::end_turn() {
  if (actors_.has_any()) cut_off_turns();
  // Once in a turn, and not with each object, since a server stores every step of a watermark.
  while (watermarks_.pass_on_progress()) settle_shared();
  actors_.end_turn(drain_.has_value());
  note_backlog();
  if (scope_.validator) {
    scope_.validator->step();
    if (!scope_.is_server) embedded_writer_.flush();
  }
  if (!scope_.is_server && !scope_.sink_objects.empty()) {
    scope_.out.news.emplace_back(news::ForSinks{scope_.take_sink_objects()});
  }
  if (!scope_.is_server) return;
  if (!scope_.plan->sources.empty()) batches_.set_backlog(backpressure_.has_backlog());
  if (!batches_.is_due()) return;
  for (const RequestId id : batches_.take_unsaved()) {
    ActiveRequest* active = select(id);
    if (active == nullptr || batches_.add_checkpoint(*active)) continue;
    end(*active, Outcome::State::failed, active->request.error());
  }
  batches_.send();
  busy_with_.reset();
}

Time WorkflowEngine::next_timer() const {
  return std::min({requests_.next_alarm(), shared_.next_timer(), actors_.next_timer(),
                   commit_order_.next_timer(), drain_ ? drain_->next_timer() : never,
                   scope_.validator ? scope_.validator->next_timer() : never});
}

ObjectPtr WorkflowEngine::find(RequestId request, BucketIndex bucket,
                               const std::string& key) const {
  const ActiveRequest* active = requests_.find(request);
  return active == nullptr ? nullptr : active->request.find(bucket, key);
}

ObjectPtr WorkflowEngine::find_persisted(std::string_view bucket, const std::string& key) {
  const auto index = scope_.buckets.find(bucket);
  return index ? batches_.find_persisted(*index, key) : nullptr;
}

void WorkflowEngine::on(event::StartRequest& resume) {
  const Checkpoint& from = *resume.checkpoint;
  ActiveRequest& active = open({from.request, from.params, 0, from.repeats, from.parent}, nullptr);
  active.request.timeout = from.timeout;
  sink_order_.add(from.request, from.source.get());
  if (!scope_.is_server) {
    // Only a stored request needs a deadline that outlasts the engine, whose clock may be fake.
    active.request.deadline = later(scope_.now, from.timeout);
    note_provenance(active, from);
    active.request.restore(from, resume.side_effects_from);
    return settle(active);
  }
  active.request.deadline = from.deadline;
  active.checkpoints.add(resume.checkpoint);
  if (from.deadline == never) count_as_firing(active);
  if (from.source && from.last_serial == 0) commit_order_.add(from.request, from.source->source);
  if (from.deadline == never && !from.source && !from.calls.empty()) {
    backpressure_.resize_firing(active.backlog_size, backlog_size(from.calls.front().inputs));
    batches_.doubt_backlog();
  }
  Time& position = active.sender.position;
  if (from.begun_at != Time{}) position = from.begun_at;
  // A request that waited for a delay takes its place as of when that was over.
  if (from.calls.empty() && !from.sends.empty()) {
    position = std::max(position, std::min(scope_.now, from.sends.front().due));
  }
  batches_.on_resume();
  note_provenance(active, from);
  active.request.restore(from, resume.side_effects_from);
  settle(active);
  ActiveRequest* left = select(from.request);
  if (left == nullptr) return;
  if (left->request.deadline <= scope_.now) return time_out(*left);
  // Objects that it had sent may wait for those of the invocations that it runs again.
  if (from.last_serial > 0) inputs_.hold_own_objects(left->sender);
}

void WorkflowEngine::on(event::GroupAcquired& turn) {
  if (auto run = scope_.group_turns.on_turn(turn.key)) scope_.run(std::move(*run));
}

void WorkflowEngine::on(event::Cancel& cancel) {
  ActiveRequest* active = select(cancel.request);
  if (active != nullptr) end(*active, Outcome::State::cancelled, cancelled_text);
}

void WorkflowEngine::on(event::Drain& drain) {
  (drain_ ? *drain_ : drain_.emplace()).add(drain, scope_.now);
  actors_.begin_drain();
}

void WorkflowEngine::on(event::Flush& flush) {
  (drain_ ? *drain_ : drain_.emplace()).add(flush, scope_.now);
  actors_.begin_drain();
}

void WorkflowEngine::on(event::Decided& decided) {
  if (!actors_.defer(decided, backpressure_.is_full())) carry_out(decided);
}

bool WorkflowEngine::carry_out_deferred() {
  auto decided = backpressure_.is_full() ? std::nullopt : actors_.take_deferred();
  if (decided) carry_out(*decided);
  return decided.has_value();
}

void WorkflowEngine::roll_back(TriggerIndex actor) {
  actor_recovery_.hand_over_again(actor, requests_, scope_.out.handoffs);
  actors_.roll_back(actor);
}

void WorkflowEngine::carry_out(event::Decided& decided) {
  if (actors_.needs_roll_back(decided)) return roll_back(decided.trigger);
  if (!actors_.accept(decided)) return;
  // Rejections last, so that a request keeps no object for a retry that the state has counted.
  std::stable_partition(
      decided.decisions.begin(), decided.decisions.end(),
      [](const ActorDecision& decision) { return decision.kind != ActorDecision::Kind::reject; });
  for (const ActorDecision& decision : decided.decisions) carry_out(decided.trigger, decision);
}

void WorkflowEngine::carry_out(TriggerIndex actor, const ActorDecision& decision) {
  using Kind = ActorDecision::Kind;
  std::vector<ObjectPtr> inputs;
  std::set<RequestId> owners;
  for (const HeldId& held : decision.objects) {
    actor_recovery_.on_consumed(actor, held.object);
    ActiveRequest* active = select(held.request);
    if (active == nullptr) continue;  // Its request has failed or been cancelled.
    // The saved state and the request must agree on whether the object was consumed.
    if (scope_.plan->triggers[actor].type.saves_state) active->request.note_effect();
    if (decision.kind == Kind::reject) {
      return fail(held.request, describe_trigger(*scope_.plan, actor) +
                                    " rejected the request: " + decision.cause);
    }
    ObjectPtr object = active->request.take_from(actor, held.object);
    if (!object) continue;
    inputs.push_back(std::move(object));
    owners.insert(held.request);
  }
  if (owners.empty() && !decision.objects.empty()) return;
  if (decision.kind == Kind::fire && !owners.empty()) run_for(actor, owners, std::move(inputs));
  for (const NewObject& made : decision.emitted) emit(actor, owners, made);
  for (const RequestId owner : owners) {
    if (ActiveRequest* active = select(owner)) settle(*active);
  }
}

void WorkflowEngine::run_for(TriggerIndex actor, const std::set<RequestId>& owners,
                             std::vector<ObjectPtr> inputs) {
  if (owners.size() == 1) {
    Request& request = requests_.find(*owners.begin())->request;
    return request.invoke(scope_.plan->triggers[actor].run, std::move(inputs), actor);
  }
  for (const RequestId owner : owners) requests_.find(owner)->request.note_effect();
  fire(actor, std::move(inputs), {});
}

void WorkflowEngine::emit(TriggerIndex actor, const std::set<RequestId>& owners,
                          const NewObject& made) {
  std::shared_ptr<StoredObject> object;
  try {
    object = scope_.store->make_object(
        {.key = made.key, .group = made.group, .event_time = made.event_time},
        scope_.store->copy(made.bytes));
  } catch (const Error& error) {
    const std::string cause =
        describe_trigger(*scope_.plan, actor) + " cannot emit an object: " + error.what();
    for (const RequestId owner : owners) requests_.find(owner)->request.fail(cause);
    if (owners.empty()) fail_firing(cause, {});
    return;
  }
  object->assign(ObjectId{++scope_.last_object});
  run_for(actor, owners, {std::move(object)});
}

void WorkflowEngine::on(event::ActorRestarted& restarted) {
  // The next actor must not be given what this one has consumed.
  while (auto decided = actors_.take_deferred(restarted.trigger)) carry_out(*decided);
  const std::string error = describe_trigger(*scope_.plan, restarted.trigger) +
                            " failed: its bucket actor " + restarted.cause;
  scope_.out.warnings.push_back({error + "; it starts again"});
  if (const auto culprit = actor_recovery_.count(restarted)) fail(*culprit, error);
  for (const RequestId id :
       actor_recovery_.hand_over_again(restarted.trigger, requests_, scope_.out.handoffs)) {
    fail(id, error);
  }
  if (!actors_.restart(restarted.trigger)) fail_firing(error + ", in a drain", {});
}

void WorkflowEngine::on(event::Persisted& persisted) {
  if (persisted.request != RequestId{}) return on<event::Persisted>(persisted);
  const std::string failure =
      persisted.error.empty() ? "" : "cannot store its writes to collections: " + persisted.error;
  for (const RequestId id : embedded_writer_.on_written(failure)) fail(id, failure);
}

void WorkflowEngine::on(event::Stored& /*stored*/) {
  for (const RequestId id : batches_.on_stored()) {
    ActiveRequest* active = select(id);
    if (active == nullptr) continue;
    active->is_storing = false;
    active->request.on_stored();
  }
}

void WorkflowEngine::on(event::Control& control) {
  const Controls& controls = *control.controls;
  scope_.set_switches(controls);
  is_paused_ = controls.is_paused;
  is_standby_ = controls.is_standby;
  if (scope_.validator) scope_.validator->pause(controls.is_paused);
  const bool all_on = std::ranges::all_of(
      scope_.switches, [](auto state) { return state == RequestScope::Switch::on; });
  scope_.out.orders.emplace_back(order::Restrict{controls.is_paused, !all_on, controls.is_standby});

  std::vector<ActiveRequest*> oldest_first;
  for (auto& [id, active] : requests_) oldest_first.push_back(&active);
  std::ranges::sort(oldest_first, {},
                    [](const ActiveRequest* one) { return one->sender.position; });
  for (ActiveRequest* active : oldest_first) {
    active->request.on_switches();
    settle(*active);
  }
  shared_.close_deleted();
}

void WorkflowEngine::on(event::PutInto& into) {
  ActiveRequest* active = select(into.put->request);
  if (active == nullptr) {
    *into.answer = actors_.has_moved(into.put->request) ? PutResult::try_again : PutResult::ended;
    return;
  }
  if (active->request.put(*into.put)) {
    batches_.add_put(std::move(into.answer));
  } else {
    *into.answer = PutResult::full;
  }
  settle(*active);
}

void WorkflowEngine::on(event::Adopt& adopt) {
  if (actors_.has(adopt.trigger)) {
    actor_recovery_.hand_over_again(adopt.trigger, requests_, scope_.out.handoffs);
    return actors_.adopt(adopt.trigger, adopt.stream.get());
  }
  shared_.adopt(adopt.trigger, adopt.stream.get());
  batches_.doubt_backlog();
  inputs_.hold_outside(adopt.trigger, adopt.hold);
  shared_.close_deleted();
}

void WorkflowEngine::on(event::Yield& yield) {
  if (actors_.has(yield.trigger)) return actors_.yield(yield.trigger);
  inputs_.clear(yield.trigger);  // They are outbox entries, which its next owner gets.
  batches_.yield(yield.trigger);
}

void WorkflowEngine::on(event::Deliver& deliver) {
  const OutboxEntry& entry = deliver.outbox_entry;
  CrossRequestObject sent{deliver.trigger, scope_.store->take_over(entry.object), deliver.id,
                          entry.from};
  if (!watermarks_.is_carried(sent)) {
    return inputs_.push(std::move(sent), entry.request_begun_at, entry.rank);
  }
  shared_.at(sent.trigger).give_or_keep(scope_.renew(*sent.object), sent.from);
  batches_.remove_outbox_entry(deliver.id);
  shared_.close_deleted();
}

void WorkflowEngine::on(event::InspectRequest& inspect) {
  const ActiveRequest* active = select(inspect.request);
  if (active == nullptr) return;
  active->request.describe(*inspect.answer);
  scope_.firing_order.describe(*scope_.plan, inspect.request, *inspect.answer);
  scope_.group_order.describe(*scope_.plan, inspect.request, *inspect.answer);
  scope_.group_turns.describe(inspect.request, *inspect.answer);
  if (scope_.validator) scope_.validator->describe(inspect.request, *inspect.answer);
  scope_.out.orders.emplace_back(std::move(inspect));
}

void WorkflowEngine::on(event::InspectApp& inspect) {
  for (const auto& [id, active] : requests_) active.request.describe(*inspect.answer);
  shared_.describe(*inspect.answer);
  scope_.firing_order.describe(*inspect.answer);
  scope_.group_order.describe(*inspect.answer);
  scope_.group_turns.describe(*inspect.answer);
  if (scope_.validator) scope_.validator->describe(*inspect.answer);
  scope_.out.orders.emplace_back(std::move(inspect));
}

ActiveRequest* WorkflowEngine::select(RequestId request) {
  busy_with_ = request;
  return requests_.find(request);
}

ActiveRequest& WorkflowEngine::open(RequestInfo info, std::shared_ptr<std::uint64_t> shared_count) {
  ActiveRequest& active = requests_.add(scope_, std::move(info), std::move(shared_count));
  active.sender = inputs_.add(scope_.now);
  busy_with_ = active.id;
  return active;
}

void WorkflowEngine::settle(ActiveRequest& active) {
  if (!scope_.cross_request_objects.empty()) inputs_.on_sending(active.sender, scope_.now);
  for (CrossRequestObject& sent : scope_.cross_request_objects)
    pass_to_shared(active, std::move(sent));
  scope_.cross_request_objects.clear();
  Request& request = active.request;
  if (request.settle()) {
    const bool has_failed = !request.error().empty();
    return end(active, has_failed ? Outcome::State::failed : Outcome::State::succeeded,
               request.error());
  }
  if (is_standby_ && request.is_stalled() && !request.has_unsaved_effect() && !active.is_storing &&
      !batches_.has_unstored_read()) {
    return move_out(active);
  }
  if (!request.has_unfinished()) backpressure_.resize_firing(active.backlog_size, 0);
  if (request.is_batch() && request.needs_checkpoint()) commit_order_.on_storing(active.id);
  watermarks_.update(active);
  inputs_.update(active.sender, request, scope_.now);
  if (scope_.is_server) batches_.note_changes(active);
  requests_.set_alarm(active, std::min(request.deadline, request.next_timer()));
}

void WorkflowEngine::time_out(ActiveRequest& active) {
  end(active, Outcome::State::timed_out,
      "the request passed its deadline of " + format_duration(active.request.timeout) + "; " +
          active.request.describe_activity());
}

void WorkflowEngine::cut_off_turns() {
  const BucketActors::CutOff cut = actors_.cut_off_turns(!batches_.has_unstored_read());
  if (cut.moving.empty()) return;
  // One that stays hands its objects over again in the roll-back, and so asks for another turn.
  for (const RequestId id : cut.moving) {
    if (ActiveRequest* active = select(id)) move_with_group(*active);
  }
  for (const TriggerIndex actor : cut.holders) roll_back(actor);
  settle_shared();
}

void WorkflowEngine::move_with_group(ActiveRequest& active) {
  const auto trigger = active.sender.awaited_by;
  if (!trigger || !scope_.plan->triggers[*trigger].type.per_group) return move_out(active);
  if (scope_.group_order.is_waiting(active.id)) return;
  if (shared_.has(*trigger)) {
    // It stays where its group's next firings begin, unless the app goes on without the trigger.
    if (is_standby_) move_out(active);
    return;
  }
  std::vector<RequestId> later = scope_.group_order.behind(active.id);
  std::erase_if(later, [&](RequestId id) { return requests_.find(id) == nullptr; });
  const auto is_stored = [&](RequestId id) { return requests_.find(id)->is_stored(); };
  if (!std::ranges::all_of(later, is_stored) || !report_moving(active)) return;
  scope_.group_order.remove_line(active.id);
  remove(active);
  for (const RequestId id : later) move_out(*select(id));
}

bool WorkflowEngine::report_moving(ActiveRequest& active) {
  auto checkpoint = active.request.take_checkpoint(Request::Extent::whole);
  if (!checkpoint) {
    end(active, Outcome::State::failed, active.request.error());
    return false;
  }
  active.complete(*checkpoint);
  active.request.abandon_work();
  scope_.out.news.emplace_back(as_moving(std::move(*checkpoint)));
  return true;
}

void WorkflowEngine::move_out(ActiveRequest& active) {
  if (!report_moving(active)) return;
  scope_.leave_group_order(active.id);
  remove(active);
}

void WorkflowEngine::fail(RequestId request, const std::string& error) {
  if (ActiveRequest* active = select(request)) end(*active, Outcome::State::failed, error);
}

void WorkflowEngine::end(ActiveRequest& active, Outcome::State state, std::string error) {
  Outcome outcome{.request = active.id, .state = state, .error = std::move(error)};
  if (state == Outcome::State::succeeded) outcome.replies = active.request.take_replies();
  active.request.abandon_work();
  if (scope_.is_server) {
    batches_.add_end(active, std::move(outcome));
    watermarks_.leave_group_order_on_server(active.id);
  } else if (scope_.validator && scope_.validator->is_tied(active.id)) {
    embedded_writer_.hold(std::move(outcome));
  } else {
    backpressure_.report(std::move(outcome), active.is_firing);
    scope_.leave_group_order(active.id);
  }
  remove(active);
}

void WorkflowEngine::remove(ActiveRequest& active) {
  inputs_.remove(active.sender);
  watermarks_.remove(active);
  if (active.is_firing) backpressure_.remove_firing();
  backpressure_.resize_firing(active.backlog_size, 0);
  commit_order_.remove(active.id);
  sink_order_.remove(active.id);
  requests_.remove(active);
}

ActiveRequest& WorkflowEngine::open_firing(Params params, bool may_recur) {
  ++last_firing_.serial;
  // A server takes new requests while it waits to drain, and their firings are no runaway cycle.
  const bool is_draining = may_recur && drain_ && (drain_->has_closed_trigger || !scope_.is_server);
  ActiveRequest& active =
      open({last_firing_, std::move(params)}, is_draining ? drain_->invocation_count : nullptr);
  count_as_firing(active);
  if (scope_.is_server) {
    active.is_new = true;
    active.request.start_when_stored();
  } else {
    scope_.out.news.emplace_back(news::Fired{last_firing_});
    // Its inputs may come from commits that are not stored yet.
    TransactionValidator* validator = scope_.validator.get();
    if (validator != nullptr && (validator->has_unsaved() || validator->is_storing())) {
      validator->tie(last_firing_);
    }
  }
  return active;
}

void WorkflowEngine::count_as_firing(ActiveRequest& active) {
  active.is_firing = true;
  backpressure_.add_firing();
}

void WorkflowEngine::fire(TriggerIndex trigger, std::vector<ObjectPtr> inputs, Params params) {
  const TriggerPlan& planned = scope_.plan->triggers[trigger];
  ProvenancePtr window = window_of(planned, inputs, params);
  // Any number of groups may be open at a drain.
  const bool may_recur =
      !planned.type.per_group || scope_.plan->functions[planned.run].reaches_across[planned.bucket];
  ActiveRequest& active = open_firing(std::move(params), may_recur);
  if (scope_.is_server) active.fired_by = planned.name;
  if (window) watermarks_.add_firing(active, std::move(window));
  backpressure_.resize_firing(active.backlog_size, backlog_size(inputs));
  active.request.invoke(planned.run, std::move(inputs), trigger);
  settle(active);
}

void WorkflowEngine::fail_firing(std::string error, std::optional<Checkpoint::Late> late) {
  ActiveRequest& active = open_firing({});
  if (late && scope_.is_server) {
    active.fired_by = late_entry(late->trigger);
    active.checkpoints.add(std::make_shared<const Checkpoint>(
        Checkpoint{.request = active.id, .late = std::move(late)}));
  }
  end(active, Outcome::State::failed, std::move(error));
}

bool WorkflowEngine::set_records_aside() {
  if (scope_.set_aside.empty()) return false;
  for (auto& [source, function, inputs, error] : std::exchange(scope_.set_aside, {})) {
    ActiveRequest& active = open_firing({});
    if (scope_.is_server) {
      active.fired_by = source;
      active.checkpoints.add(std::make_shared<const Checkpoint>(
          Checkpoint{.request = active.id,
                     .calls = {{scope_.plan->functions[function].spec.name, std::move(inputs)}},
                     .source = std::make_shared<const SourceRead>(SourceRead{source})}));
    }
    end(active, Outcome::State::failed, std::move(error));
  }
  return true;
}

bool WorkflowEngine::take_held_commit() {
  auto committed = commit_order_.take(scope_.now);
  if (!committed) {
    committed = sink_order_.take();
    if (committed && commit_order_.hold(*committed, scope_.now)) return true;
  }
  if (committed) pass_to_request(*committed);
  return committed.has_value();
}

void WorkflowEngine::note_provenance(ActiveRequest& active, const Checkpoint& from) {
  if (from.window) watermarks_.add_firing(active, from.window);
  if (!from.source) return;
  for (CrossRequestObject& notice : watermarks_.add_source_read(active, from.source)) {
    // A partition is released just after its request, so that it holds until its last events.
    const Duration after{notice.from->kind == Provenance::Kind::holding ? 0 : 1};
    enqueue(std::move(notice), active.sender.position + after, Time::min());
    active.request.note_effect();
  }
}

void WorkflowEngine::pass_to_shared(ActiveRequest& from, CrossRequestObject sent) {
  watermarks_.label(from, sent);
  const Time rank = inputs_.rank_of(from.sender, sent);
  const Time position = from.sender.position;
  const bool is_next = watermarks_.is_carried(sent) ||
                       (!backpressure_.is_full() && inputs_.is_next(sent.trigger, position));
  if (!is_next || !shared_.has(sent.trigger)) return enqueue(std::move(sent), position, rank);
  std::string error = shared_.at(sent.trigger).give(sent.object, sent.from);
  if (!error.empty()) from.request.fail(std::move(error));
}

void WorkflowEngine::enqueue(CrossRequestObject sent, Time position, Time rank) {
  if (!shared_.has(sent.trigger)) return batches_.forward(sent, position, rank);
  if (scope_.is_server) sent.outbox_entry = batches_.add_outbox_entry(sent, position, rank);
  inputs_.push(std::move(sent), position, rank);
}

void WorkflowEngine::settle_shared() {
  while (take_shared_outbox() || set_records_aside() || take_held_commit() ||
         watermarks_.resume_self_fed() || (actors_.has_any() && carry_out_deferred()) ||
         drain_step()) {
  }
  busy_with_.reset();
}

void WorkflowEngine::give_waiting() {
  while (const auto next = backpressure_.is_full() ? std::nullopt : inputs_.pop()) {
    shared_.at(next->trigger).give_or_keep(scope_.renew(*next->object), next->from);
    if (!next->outbox_entry) continue;
    batches_.remove_outbox_entry(*next->outbox_entry);
    shared_.close_deleted();
  }
  backpressure_.release();
}

bool WorkflowEngine::take_shared_outbox() {
  give_waiting();
  if (shared_.out.empty()) return false;

  SharedTrigger::Outbox out = std::exchange(shared_.out, {});
  for (auto& firing : out.firings) {
    fire(firing.trigger, std::move(firing.inputs), std::move(firing.params));
  }
  // A late object is a request of its own, so that any kind of trigger can take it.
  for (const auto& [trigger, object] : out.diverted) {
    const TriggerPlan& planned = scope_.plan->triggers[trigger];
    ActiveRequest& active = open_firing({});
    if (scope_.is_server) active.fired_by = late_entry(planned.name);
    active.request.pass_on(*planned.late_bucket, object->ref(), object->payload());
    settle(active);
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
  if (drain_ && !drain_->is_awaited(scope_.now)) drain_.reset();
  if (!drain_) return false;
  const bool is_overdue = drain_->is_overdue(scope_.now);
  if (is_overdue && !requests_.empty()) {
    ActiveRequest& active = requests_.begin()->second;
    end(active, Outcome::State::timed_out,
        "the drain passed its deadline; " + active.request.describe_activity());
    return true;
  }
  if (!requests_.empty() || embedded_writer_.holds_ends() || inputs_.awaits_objects()) return false;
  if (!is_overdue && !actors_.are_drained()) return false;
  if (shared_.held_count() == 0) {
    if (shared_.reset_watermarks()) return true;
    if (scope_.is_server && !batches_.is_all_stored()) return false;
    scope_.out.news.emplace_back(drain_->finish());
    drain_.reset();
    return false;
  }
  drain_->has_closed_trigger = true;
  if (!is_overdue) return shared_.close_next();
  shared_.abandon_all("at the drain's deadline");
  return true;
}

}  // namespace sakia::impl
