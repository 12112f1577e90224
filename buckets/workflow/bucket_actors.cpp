#include "buckets/workflow/bucket_actors.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// Then only a new object starts it again.
constexpr int most_idle_restarts = 10;

bool starts_request(const ActorDecision& decision) {
  const std::vector<HeldId>& objects = decision.objects;
  if (objects.empty()) return !decision.emitted.empty();
  const auto is_other = [&](const HeldId& one) { return one.request != objects.front().request; };
  return std::ranges::any_of(objects, is_other);
}

}  // namespace

BucketActors::BucketActors(RequestScope& scope, ActiveRequests& requests)
    : scope_{scope}, requests_{requests} {
  for (TriggerIndex i = 0; i < scope.plan->triggers.size(); ++i) {
    const TriggerType& type = plan_of(i).type;
    if (type.scope != TriggerType::Scope::actor) continue;
    actors_[i].is_here = !scope.is_server || !type.saves_state;
  }
}

bool BucketActors::defer(event::Decided& decided, bool is_full) {
  auto& deferred = actors_.at(decided.trigger).deferred;
  if (deferred.empty() && !(is_full && std::ranges::any_of(decided.decisions, starts_request))) {
    return false;
  }
  deferred.push_back(std::move(decided));
  return true;
}

std::optional<event::Decided> BucketActors::take_deferred(std::optional<TriggerIndex> of) {
  for (auto& [trigger, actor] : actors_) {
    if (actor.deferred.empty() || of.value_or(trigger) != trigger) continue;
    event::Decided oldest = std::move(actor.deferred.front());
    actor.deferred.pop_front();
    return oldest;
  }
  return std::nullopt;
}

bool BucketActors::needs_roll_back(const event::Decided& decided) const {
  if (!plan_of(decided.trigger).type.saves_state || decided.epoch != epoch_of(decided.trigger)) {
    return false;
  }
  // What it has counted may have left in an emitted object, so that its state is as before.
  const auto emits = [](const ActorDecision& decision) { return !decision.emitted.empty(); };
  if (!decided.state && std::ranges::none_of(decided.decisions, emits)) return false;
  const auto is_gone = [&](const HeldId& held) {
    const TriggerHost* proxy = proxy_of(held.request, decided.trigger);
    return proxy == nullptr || !proxy->holds(held.object);
  };
  return std::ranges::any_of(decided.decisions, [&](const ActorDecision& decision) {
    return decision.kind != ActorDecision::Kind::reject &&
           std::ranges::any_of(decision.objects, is_gone);
  });
}

void BucketActors::roll_back(TriggerIndex trigger) {
  Actor& actor = actors_.at(trigger);
  ++actor.epoch;
  actor.restarts = 0;
  restart(trigger);
}

bool BucketActors::accept(event::Decided& decided) {
  Actor& actor = actors_.at(decided.trigger);
  if (decided.epoch != actor.epoch) return false;
  if (!decided.decisions.empty() || decided.has_drained) actor.restarts = 0;
  const auto consumes = [](const ActorDecision& decision) { return !decision.objects.empty(); };
  if (std::ranges::any_of(decided.decisions, consumes)) {
    actor.patience = first_patience;
    if (actor.last_requests) actor.cut_off_at = scope_.now + actor.patience;
  }
  if (decided.has_drained) --actor.unanswered_drains;
  if (decided.state) {
    actor.state = std::move(*decided.state);
    actor.is_unsaved = scope_.is_server;
  }
  return true;
}

bool BucketActors::restart(TriggerIndex trigger) {
  Actor& actor = actors_.at(trigger);
  const bool was_draining = std::exchange(actor.unanswered_drains, 0) > 0;
  if (++actor.restarts >= most_idle_restarts) {
    actor.needs_drain = false;
    return !was_draining;
  }
  actor.needs_drain = actor.needs_drain || was_draining;
  if (!actor.state.empty()) start(trigger);  // It may have timers to set again.
  return true;
}

void BucketActors::start(TriggerIndex trigger) {
  scope_.out.handoffs.push_back({.trigger = trigger, .signal = Handoff::Signal::start});
}

void BucketActors::drain(TriggerIndex trigger) {
  Actor& actor = actors_.at(trigger);
  actor.needs_drain = false;
  ++actor.unanswered_drains;
  scope_.out.handoffs.push_back({.trigger = trigger, .signal = Handoff::Signal::drain});
}

void BucketActors::begin_drain() {
  for (auto& [trigger, actor] : actors_) {
    if (!actor.is_started || !plan_of(trigger).type.hears_drain) continue;
    actor.restarts = 0;
    actor.needs_drain = true;
  }
}

bool BucketActors::are_drained() const {
  return std::ranges::none_of(actors_, [](const auto& entry) {
    return entry.second.needs_drain || entry.second.unanswered_drains > 0;
  });
}

void BucketActors::end_turn(bool is_draining) {
  if (actors_.empty()) return;
  std::erase_if(scope_.out.handoffs, [this](const Handoff& one) { return !admit(one); });
  for (auto& [trigger, actor] : actors_) {
    if (actor.last_requests) yield_if_idle(trigger, actor);
    // It may be waiting for objects of further requests, and gets none.
    if (actor.last_requests && actor.needs_drain && actor.unanswered_drains == 0) drain(trigger);
  }
  if (is_draining) drain_next();
}

bool BucketActors::admit(const Handoff& handoff) {
  Actor& actor = actors_.at(handoff.trigger);
  if (handoff.signal != Handoff::Signal::none) return actor.is_here;
  if (!actor.is_here || (actor.last_requests && !actor.last_requests->contains(handoff.request))) {
    if (handoff.object && !std::exchange(actor.is_wanted, true)) actor.must_ask = !actor.is_here;
    return false;
  }
  if (!handoff.object) return true;
  actor.is_started = true;
  actor.needs_drain = plan_of(handoff.trigger).type.hears_drain;
  return true;
}

const TriggerHost* BucketActors::proxy_of(RequestId request, TriggerIndex trigger) const {
  const ActiveRequest* active = requests_.find(request);
  return active == nullptr ? nullptr : active->request.actor_proxy(trigger);
}

bool BucketActors::holds_objects(RequestId request, TriggerIndex trigger) const {
  const TriggerHost* proxy = proxy_of(request, trigger);
  return proxy != nullptr && proxy->held_count() > 0;
}

void BucketActors::yield_if_idle(TriggerIndex trigger, Actor& actor) {
  std::erase_if(*actor.last_requests, [&](RequestId id) { return !holds_objects(id, trigger); });
  if (!actor.last_requests->empty() || !actor.deferred.empty()) return;
  actor.last_requests.reset();
  actor.cut_off_at = never;
  ++actor.epoch;
  actor.is_here = actor.is_started = actor.needs_drain = false;
  actor.unanswered_drains = 0;
  actor.has_yielded = true;
  actor.must_ask = actor.is_wanted;
  std::erase_if(scope_.out.handoffs, [&](const Handoff& one) { return one.trigger == trigger; });
}

void BucketActors::drain_next() {
  const auto function_of = [&](TriggerIndex trigger) -> const FunctionPlan& {
    return scope_.plan->functions[plan_of(trigger).run];
  };
  std::optional<TriggerIndex> next;
  for (const auto& [trigger, actor] : actors_) {
    if (actor.unanswered_drains > 0) return;
    if (!actor.needs_drain) continue;
    if (!next || function_of(trigger).rank < function_of(*next).rank) next = trigger;
  }
  if (!next) return;
  const BucketIndex bucket = plan_of(*next).bucket;
  // In a cycle, the objects that the actor holds count as senders too.
  const bool is_in_cycle = function_of(*next).reaches[bucket];
  for (const auto& [id, active] : requests_) {
    if (is_in_cycle ? active.request.is_working() : active.request.count_senders(bucket) > 0)
      return;
  }
  drain(*next);
}

void BucketActors::adopt(TriggerIndex trigger, const Stream* stream) {
  Actor& actor = actors_.at(trigger);
  actor = {.state = stream != nullptr ? stream->image.state : "",
           .epoch = actor.epoch,
           .is_here = true,
           .patience = actor.patience,
           .last_moved = std::move(actor.last_moved)};
  if (actor.state.empty()) return;
  actor.is_started = true;
  actor.needs_drain = plan_of(trigger).type.hears_drain;
  start(trigger);
}

void BucketActors::yield(TriggerIndex trigger) {
  Actor& actor = actors_.at(trigger);
  auto& last_requests = actor.last_requests.emplace();
  for (const auto& [id, active] : requests_) {
    if (holds_objects(id, trigger)) last_requests.insert(id);
  }
  actor.needs_drain = plan_of(trigger).type.hears_drain;
  actor.cut_off_at = scope_.now + actor.patience;
}

Time BucketActors::next_timer() const {
  Time next = never;
  for (const auto& [trigger, actor] : actors_) next = std::min(next, actor.cut_off_at);
  return next;
}

bool BucketActors::can_move(RequestId request) const {
  // An actor that saves nothing cannot be made to forget an object.
  const auto is_tied = [&](const auto& entry) {
    return !plan_of(entry.first).type.saves_state && holds_objects(request, entry.first);
  };
  const ActiveRequest& active = *requests_.find(request);
  return active.is_stored() && !active.request.has_scheduled_invocations() &&
         std::ranges::none_of(actors_, is_tied);
}

void BucketActors::cut_off(TriggerIndex trigger, Actor& actor, bool may_move) {
  const std::set<RequestId> before = std::exchange(actor.last_moved, {});
  bool has_come_back = false;
  for (const RequestId id : std::exchange(*actor.last_requests, {})) {
    if (!holds_objects(id, trigger)) continue;
    if (may_move && can_move(id)) {
      actor.last_moved.insert(id);
      has_come_back = has_come_back || before.contains(id);
    } else {
      actor.is_wanted = true;
    }
  }
  if (has_come_back) actor.patience = std::min(2 * actor.patience, last_patience);
}

BucketActors::CutOff BucketActors::cut_off_turns(bool may_move) {
  CutOff all;
  for (auto& [trigger, actor] : actors_) {
    if (actor.cut_off_at > scope_.now) continue;
    actor.cut_off_at = scope_.now + actor.patience;
    if (!actor.deferred.empty()) continue;  // It is the app that holds the actor up.
    cut_off(trigger, actor, may_move);
    all.moving.insert(actor.last_moved.begin(), actor.last_moved.end());
  }
  for (const RequestId id : all.moving) {
    for (const auto& [trigger, actor] : actors_) {
      if (actor.is_here && holds_objects(id, trigger)) all.holders.insert(trigger);
    }
  }
  return all;
}

bool BucketActors::has_moved(RequestId request) const {
  return std::ranges::any_of(
      actors_, [&](const auto& entry) { return entry.second.last_moved.contains(request); });
}

bool BucketActors::has_changed() const {
  return std::ranges::any_of(actors_, [](const auto& entry) {
    return entry.second.is_unsaved || entry.second.has_yielded || entry.second.must_ask;
  });
}

void BucketActors::take_changes(news::CommitBatch& batch) {
  for (auto& [trigger, actor] : actors_) {
    if (std::exchange(actor.is_unsaved, false)) {
      const std::string name = plan_of(trigger).state_name();
      batch.changes.streams.push_back({name, TriggerImage{.name = name, .state = actor.state}});
    }
    if (std::exchange(actor.has_yielded, false)) batch.yielded.push_back(trigger);
    if (std::exchange(actor.must_ask, false)) batch.wanted.push_back(trigger);
  }
}

}  // namespace sakia::impl
