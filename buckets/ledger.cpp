#include "buckets/ledger.hpp"

#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// A bucket actor's failures, after which an object's request, or all that it holds, fail.
constexpr int most_crashes_per_object = 3;
constexpr int most_crashes_in_a_row = 10;

RequestId request_of(const event::Started& e) { return e.key.request; }
RequestId request_of(const event::Continued& e) { return e.request; }
RequestId request_of(const event::Committed& e) { return e.key.request; }
RequestId request_of(const event::GaveUp& e) { return e.invocation->request->id; }
RequestId request_of(const event::Persisted& e) { return e.request; }

}  // namespace

Ledger::Ledger(std::shared_ptr<const Plan> plan, std::shared_ptr<AppStore> store,
               std::uint64_t origin)
    : scope_{std::move(plan), std::move(store)}, last_firing_{origin, 0} {
  const auto& triggers = scope_.plan->triggers;
  for (const FunctionPlan& function : scope_.plan->functions) {
    feeds_ordered_trigger_.push_back(std::any_of(triggers.begin(), triggers.end(), [&](auto& t) {
      return t.type.in_request_order && function.reaches[t.bucket];
    }));
  }
}

template <class RequestEvent>
void Ledger::on(RequestEvent& event) {
  Entry* entry = find(request_of(event));
  if (entry == nullptr) return;
  entry->request.on(event);
  settle(*entry);
}

void Ledger::apply(Event event) {
  std::visit([this](auto& which) { on(which); }, event);
  settle_shared();
}

void Ledger::advance(Time now) {
  scope_.now = now;
  if (next_timer() > now) return;
  // Gathered first, as a trigger may ask for a time that has passed.
  std::vector<RequestId> due;
  for (auto alarm = alarms_.begin(); alarm != alarms_.end() && alarm->first <= now; ++alarm) {
    due.push_back(alarm->second);
  }
  for (const RequestId id : due) {
    Entry& entry = requests_.at(id);
    if (entry.deadline <= now) {
      end(entry, Outcome::State::timed_out,
          "the request passed its deadline of " + format_duration(entry.timeout) + "; " +
              entry.request.describe_activity());
      continue;
    }
    entry.request.ring_timers();
    settle(entry);
  }
  shared_.ring_timers();
  settle_shared();
}

Time Ledger::next_timer() const {
  return std::min({alarms_.empty() ? never : alarms_.begin()->first, shared_.next_timer(),
                   reorder_.next_timer(), drain_ ? drain_->deadline : never});
}

ObjectPtr Ledger::find(RequestId request, BucketIndex bucket, const std::string& key) const {
  const auto found = requests_.find(request);
  return found == requests_.end() ? nullptr : found->second.request.find(bucket, key);
}

Ledger::Entry* Ledger::find(RequestId request) {
  const auto found = requests_.find(request);
  return found == requests_.end() ? nullptr : &found->second;
}

void Ledger::on(event::Begin& begin) {
  Entry& entry = open({begin.request, std::move(begin.params)}, nullptr);
  if (begin.timeout) {
    entry.timeout = *begin.timeout;
    entry.deadline = later(scope_.now, entry.timeout);
  }
  start(entry, begin.entry, std::move(begin.inputs));
}

void Ledger::on(event::Cancel& cancel) {
  Entry* entry = find(cancel.request);
  if (entry != nullptr) end(*entry, Outcome::State::cancelled, "the request was cancelled");
}

void Ledger::on(event::Drain& drain) {
  if (!drain_) drain_ = Drain{};
  ++drain_->callers;
  if (!drain.timeout) return;
  drain_->deadline = std::min(drain_->deadline, later(scope_.now, *drain.timeout));
}

void Ledger::on(event::Decided& decided) {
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
    requests_.at(*owners.begin()).request.invoke(function, std::move(inputs));
  } else if (decided.fire && owners.size() > 1) {
    start(open_firing({}), function, std::move(inputs));
  }
  for (const RequestId owner : owners) settle(requests_.at(owner));
}

void Ledger::on(event::ActorRestarted& restarted) {
  const TriggerIndex actor = restarted.trigger;
  const std::string error =
      describe_trigger(*scope_.plan, actor) + " failed: its bucket actor " + restarted.cause;
  scope_.out.warnings.push_back(error + "; it starts again");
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

Ledger::Entry& Ledger::open(RequestInfo info, std::shared_ptr<std::uint64_t> shared_count) {
  const RequestId id = info.id;
  Entry& entry =
      requests_.try_emplace(id, scope_, std::move(info), std::move(shared_count)).first->second;
  entry.number = ++last_number_;
  return entry;
}

Ledger::Entry& Ledger::open_firing(Params params) {
  ++last_firing_.serial;
  scope_.out.news.emplace_back(news::Fired{last_firing_});
  return open({last_firing_, std::move(params)}, drain_ ? drain_->invocation_count : nullptr);
}

void Ledger::start(Entry& entry, FunctionIndex function, std::vector<ObjectPtr> inputs) {
  if (feeds_ordered_trigger_[function]) reorder_.begin(entry.number);
  entry.request.invoke(function, std::move(inputs));
  settle(entry);
}

void Ledger::settle(Entry& entry) {
  for (Crossing& crossing : scope_.crossings) {
    if (scope_.plan->triggers[crossing.trigger].type.in_request_order &&
        reorder_.must_wait(entry.number)) {
      reorder_.push(entry.number, std::move(crossing), scope_.now);
    } else if (std::string error = shared_.give(crossing); !error.empty()) {
      entry.request.fail(std::move(error));
    }
  }
  scope_.crossings.clear();
  if (!entry.request.settle()) {
    return set_alarm(entry, std::min(entry.deadline, entry.request.next_timer()));
  }
  const std::string& error = entry.request.error();
  end(entry, error.empty() ? Outcome::State::succeeded : Outcome::State::failed, error);
}

void Ledger::end(Entry& entry, Outcome::State state, std::string error) {
  const RequestId id = entry.id;
  Outcome outcome{.request = id, .state = state, .error = std::move(error)};
  if (state == Outcome::State::succeeded) outcome.replies = entry.request.take_replies();
  entry.request.close_actors();
  if (entry.request.has_unfinished()) scope_.out.orders.emplace_back(order::Cancel{id, {}});
  scope_.out.news.emplace_back(std::move(outcome));
  set_alarm(entry, never);
  reorder_.end(entry.number);
  requests_.erase(id);
}

void Ledger::set_alarm(Entry& entry, Time time) {
  if (entry.alarm == time) return;
  if (entry.alarm != never) alarms_.erase({entry.alarm, entry.id});
  if (time != never) alarms_.emplace(time, entry.id);
  entry.alarm = time;
}

void Ledger::settle_shared() {
  while (take_shared_outbox() || drain_step()) {
  }
}

bool Ledger::take_shared_outbox() {
  while (auto crossing = reorder_.pop(scope_.now)) {
    // A trigger's objects must rise in ID, and newer ones have overtaken this one.
    auto renewed = std::make_shared<StoredObject>(
        crossing->object->ref(), crossing->object->payload(), scope_.store->budget().census);
    renewed->assign(ObjectId{++scope_.last_object});
    crossing->object = std::move(renewed);
    std::string error = shared_.give(*crossing);
    if (!error.empty()) shared_.out.errors.push_back(std::move(error));
  }
  const SharedTriggers::Outbox& pending = shared_.out;
  if (pending.firings.empty() && pending.diverted.empty() && pending.errors.empty()) return false;

  SharedTriggers::Outbox out = std::exchange(shared_.out, {});
  for (auto& firing : out.firings) {
    start(open_firing(std::move(firing.params)), scope_.plan->triggers[firing.trigger].run,
          std::move(firing.inputs));
  }
  // A late object is a request of its own, so that any kind of trigger can take it.
  for (const auto& [bucket, object] : out.diverted) {
    Entry& entry = open_firing({});
    entry.request.pass_on(bucket, object->ref(), object->payload());
    settle(entry);
  }
  for (std::string& error : out.errors) {
    end(open_firing({}), Outcome::State::failed, std::move(error));
  }
  return true;
}

bool Ledger::drain_step() {
  if (!drain_) return false;
  if (drain_->deadline <= scope_.now && !requests_.empty()) {
    Entry& entry = requests_.begin()->second;
    end(entry, Outcome::State::timed_out,
        "the drain passed its deadline; " + entry.request.describe_activity());
    return true;
  }
  if (!requests_.empty()) return false;
  if (!shared_.hold_objects()) {
    scope_.out.news.emplace_back(news::Drained{drain_->callers});
    drain_.reset();
    return false;
  }
  if (drain_->deadline > scope_.now) return shared_.close_next();
  shared_.abandon_all("at the drain's deadline");
  return true;
}

}  // namespace sakia::impl
