#include "buckets/request.hpp"

#include "buckets/closing.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using Scope = TriggerType::Scope;

/// After this many hops in place, a chain comes back to the scheduler.
constexpr std::uint64_t most_hops_in_place = 1U << 16;

/// Stands in for a bucket actor within one request: holds the objects while the actor decides.
class ActorProxy final : public Trigger {
 public:
  void on_object(const ObjectRef& /*object*/, TriggerContext& ctx) override { wait_anew(ctx); }
  void on_timer(TriggerContext& /*ctx*/) override {
    throw Error{"its bucket actor neither fired nor dropped an object of this request for " +
                format_duration(limits::actor_hold_time)};
  }
  static void wait_anew(TriggerContext& ctx) { ctx.set_timer(ctx.now() + limits::actor_hold_time); }
};

}  // namespace

RequestScope::RequestScope(std::shared_ptr<const Plan> app, std::shared_ptr<AppStore> app_store)
    : plan{std::move(app)}, store{std::move(app_store)}, stateless(plan->triggers.size()) {
  for (TriggerIndex i = 0; i < stateless.size(); ++i) {
    const TriggerType& type = plan->triggers[i].type;
    if (type.scope != Scope::stateless) continue;
    stateless[i] = std::make_unique<TriggerHost>(i, type.make(), effects);
  }
}

Request::Request(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count)
    : scope_{scope},
      info_{std::make_shared<const RequestInfo>(std::move(info))},
      shared_count_{std::move(shared_count)} {}

TriggerHost& Request::host(TriggerIndex trigger) {
  if (const auto& shared = scope_.stateless[trigger]) return *shared;
  if (const auto found = triggers_.find(trigger); found != triggers_.end()) return found->second;
  const TriggerType& type = plan().triggers[trigger].type;
  const bool is_actor = type.scope == Scope::actor;
  auto made = is_actor ? std::make_unique<ActorProxy>() : type.make();
  auto& host =
      triggers_.try_emplace(trigger, trigger, std::move(made), scope_.effects).first->second;
  if (type.hears_close || is_actor) closable_.push_back(&host);
  return host;
}

template <class Event>
void Request::with_trigger(TriggerIndex trigger, Event event) {
  if (!error_.empty()) return;
  try {
    TriggerHost& target = host(trigger);
    const bool had_finished = target.has_finished();
    event(target);
    if (target.timer() != never)
      timers_[trigger] = target.timer();
    else
      timers_.erase(trigger);
    if (target.has_finished() && !had_finished) cancel_needless_producers();
  } catch (const std::exception& error) {
    fail(describe_trigger(plan(), trigger) + " failed: " + error.what());
  }
  TriggerEffects& effects = scope_.effects;
  for (auto& firing : effects.firings)
    invoke(plan().triggers[trigger].run, std::move(firing.inputs));
  for (const SourceId source : effects.reruns) {
    scope_.out.orders.emplace_back(order::Rerun{{info_->id, static_cast<std::uint64_t>(source)}});
  }
  effects.firings.clear();
  effects.diverted.clear();
  effects.reruns.clear();
}

void Request::fail(std::string error) {
  if (error_.empty()) error_ = std::move(error);
}

void Request::spend(std::uint64_t invocations, FunctionIndex last) {
  invocation_count_ += invocations;
  if (shared_count_) invocation_count_ = *shared_count_ += invocations;
  if (invocation_count_ <= plan().spec.max_invocations) return;
  fail("function " + quote(plan().functions[last].spec.name) + " would pass the limit of " +
       std::to_string(plan().spec.max_invocations) +
       " invocations (if this is no runaway cycle, raise max_invocations)");
}

void Request::invoke(FunctionIndex function, std::vector<ObjectPtr> inputs) {
  if (!error_.empty() || is_needless(function)) return;
  spend(1, function);
  if (!error_.empty()) return;
  ++unfinished_[function];
  const auto hop_budget = static_cast<std::uint32_t>(
      std::min(most_hops_in_place, plan().spec.max_invocations - invocation_count_));
  scope_.out.orders.emplace_back(order::Run{std::make_shared<const Invocation>(
      Invocation{info_, ++last_serial_, 0, function, hop_budget, std::move(inputs)})});
}

bool Request::finish(FunctionIndex function) {
  const auto count = unfinished_.find(function);
  if (count == unfinished_.end()) return false;
  if (--count->second == 0) unfinished_.erase(count);
  return true;
}

void Request::on(const event::Started& started) {
  if (!unfinished_.contains(started.function)) return;
  const FunctionPlan& function = plan().functions[started.function];
  const Source source{SourceId{started.key.serial}, function.spec.name};
  for (const TriggerIndex watcher : function.watchers) {
    with_trigger(watcher, [&](TriggerHost& host) {
      host.tell(scope_.now, [&](Trigger& t, auto& ctx) { t.on_source_started(source, ctx); });
    });
  }
}

void Request::on(const event::Continued& continued) {
  if (continued.from != continued.to && finish(continued.from)) ++unfinished_[continued.to];
  spend(continued.hops, continued.to);
}

void Request::on(event::Committed& committed) {
  if (!finish(committed.function)) return;
  Persist persist{info_->id, {}};
  for (auto& call : committed.commit.calls) {
    if (auto* sent = std::get_if<Commit::Send>(&call)) {
      send(sent->bucket, sent->object);
      if (sent->persist) persist.sends.push_back(std::move(*sent));
    } else if (auto* reply = std::get_if<Commit::Reply>(&call)) {
      replies_.push_back(std::move(reply->object));
    } else {
      expect(std::get<Commit::Expect>(call));
    }
  }
  if (!persist.sends.empty()) {
    ++unwritten_persists_;
    scope_.out.persists.push_back(std::move(persist));
  }
  tell_finished(committed.key, committed.function);
}

void Request::tell_finished(InvocationKey key, FunctionIndex function) {
  const Source source{SourceId{key.serial}, plan().functions[function].spec.name};
  for (const TriggerIndex watcher : plan().functions[function].watchers) {
    with_trigger(watcher, [&](TriggerHost& host) {
      host.tell(scope_.now, [&](Trigger& t, auto& ctx) { t.on_source_finished(source, ctx); });
    });
  }
}

void Request::on(const event::GaveUp& gave_up) {
  const Invocation& invocation = *gave_up.invocation;
  if (!finish(invocation.function)) return;
  const FunctionPlan& function = plan().functions[invocation.function];

  if (!function.on_failure && !is_tolerated(invocation)) return fail(gave_up.error);
  tolerated_error_ = gave_up.error;
  scope_.out.warnings.push_back(gave_up.error + "; the request goes on");
  if (!function.on_failure) return;
  // To triggers this is a commit like any other, so that a quorum does not fail for it.
  for (const ObjectPtr& input : invocation.inputs) {
    pass_on(*function.on_failure, input->ref(), input->payload());
  }
  pass_on(*function.on_failure, {.key = "error"}, Payload{gave_up.error});
  tell_finished(invocation.key(), invocation.function);
}

bool Request::is_tolerated(const Invocation& failed) {
  const FunctionPlan& function = plan().functions[failed.function];
  const Source source{SourceId{failed.serial}, function.spec.name};
  bool tolerated = false;
  for (const TriggerIndex watcher : function.watchers) {
    with_trigger(watcher, [&](TriggerHost& host) {
      tolerated |= host.tell(
          scope_.now, [&](Trigger& t, auto& ctx) { return t.on_source_failed(source, ctx); });
    });
  }
  return tolerated;
}

void Request::pass_on(BucketIndex bucket, const ObjectRef& ref, const Payload& payload) {
  try {
    send(bucket, scope_.store->make_object(ref, payload));
  } catch (const Error& error) {
    fail("cannot send to bucket " + quote(plan().buckets[bucket].name) + ": " + error.what());
  }
}

void Request::on(const event::Persisted& persisted) {
  --unwritten_persists_;
  if (!persisted.error.empty()) fail("cannot persist: " + persisted.error);
}

void Request::send(BucketIndex bucket, const std::shared_ptr<StoredObject>& object) {
  object->assign(ObjectId{++scope_.last_object});
  const auto& triggers = plan().buckets[bucket].triggers;
  if (triggers.empty()) kept_[{bucket, object->ref().key}] = object;
  for (const TriggerIndex trigger : triggers) {
    const Scope scope = plan().triggers[trigger].type.scope;
    if (scope == Scope::app) {
      scope_.crossings.push_back({trigger, object});
      continue;
    }
    if (scope == Scope::actor) scope_.out.handoffs.push_back({trigger, info_->id, object});
    with_trigger(trigger, [&](TriggerHost& host) { host.give(object, scope_.now); });
  }
}

void Request::expect(const Commit::Expect& expect) {
  for (const TriggerIndex trigger : plan().buckets[expect.bucket].triggers) {
    const TriggerType& type = plan().triggers[trigger].type;
    if (!type.hears_expect || type.scope != Scope::request) continue;
    with_trigger(trigger, [&](TriggerHost& host) {
      host.tell(scope_.now, [&](Trigger& t, auto& ctx) { t.on_expect(*expect.expectation, ctx); });
    });
  }
}

void Request::cancel_needless_producers() {
  const auto has_finished = [&](TriggerIndex trigger) {
    const auto found = triggers_.find(trigger);
    return found != triggers_.end() && found->second.has_finished();
  };
  finished_buckets_.clear();
  for (const auto& [trigger, host] : triggers_) {
    const BucketIndex bucket = plan().triggers[trigger].bucket;
    const auto& all = plan().buckets[bucket].triggers;
    if (host.has_finished() && std::all_of(all.begin(), all.end(), has_finished)) {
      finished_buckets_.push_back(bucket);
    }
  }
  for (auto count = unfinished_.begin(); count != unfinished_.end();) {
    if (!is_needless(count->first)) {
      ++count;
      continue;
    }
    scope_.out.orders.emplace_back(order::Cancel{info_->id, count->first});
    count = unfinished_.erase(count);
  }
}

bool Request::is_needless(FunctionIndex function) const {
  if (finished_buckets_.empty()) return false;
  const auto& sends = plan().functions[function].sends;
  return !sends.empty() && std::all_of(sends.begin(), sends.end(), [&](BucketIndex bucket) {
    const auto& triggers = plan().buckets[bucket].triggers;
    // What a finished trigger has fired must run, even if it only sends back to it.
    return std::count(finished_buckets_.begin(), finished_buckets_.end(), bucket) > 0 &&
           std::none_of(triggers.begin(), triggers.end(),
                        [&](TriggerIndex t) { return plan().triggers[t].run == function; });
  });
}

Time Request::next_timer() const {
  Time next = never;
  for (const auto& [trigger, time] : timers_) next = std::min(next, time);
  return next;
}

void Request::ring_timers() {
  std::vector<TriggerIndex> due;
  for (const auto& [trigger, time] : timers_) {
    if (time <= scope_.now) due.push_back(trigger);
  }
  for (const TriggerIndex trigger : due) {
    with_trigger(trigger, [&](TriggerHost& host) { host.ring(scope_.now); });
  }
}

bool Request::close_triggers() {
  const auto is_open = [](const TriggerHost* host) {
    return host->held_count() > 0 && !host->is_closed();
  };
  // The usual case, that work is still on its way to each, needs no more than this.
  const bool any_unreached = std::any_of(closable_.begin(), closable_.end(), [&](auto* host) {
    const BucketIndex bucket = plan().triggers[host->index()].bucket;
    return is_open(host) && std::none_of(unfinished_.begin(), unfinished_.end(), [&](auto& count) {
             return plan().functions[count.first].reaches[bucket];
           });
  });
  if (!any_unreached) return false;

  std::vector<FunctionIndex> unfinished;
  for (const auto& [function, count] : unfinished_) unfinished.push_back(function);
  std::vector<Waiter> waiters;
  for (const auto& [trigger, host] : triggers_) {
    if (!host.is_waiting()) continue;
    Waiter& waiter = waiters.emplace_back(Waiter{trigger, {}, host.timer() != never});
    const bool hears_close = std::count(closable_.begin(), closable_.end(), &host) > 0;
    if (hears_close && is_open(&host)) waiter.oldest = host.oldest();
  }
  const auto closing = choose_closing(plan(), &FunctionPlan::reaches, unfinished, waiters);
  for (const TriggerIndex trigger : closing) {
    if (plan().triggers[trigger].type.scope == Scope::actor) {
      scope_.out.handoffs.push_back({trigger, info_->id, nullptr});
    }
    with_trigger(trigger, [&](TriggerHost& host) { host.close(scope_.now); });
  }
  return !closing.empty();
}

bool Request::settle() {
  while (error_.empty() && close_triggers()) {
  }
  if (!error_.empty()) return true;
  if (!unfinished_.empty() || unwritten_persists_ > 0) return false;

  // Blame a trigger that lacks objects before one that only waits for it to fire.
  const TriggerHost* stuck = nullptr;
  const auto rank = [&](const TriggerHost& host) {
    const TriggerPlan& trigger = plan().triggers[host.index()];
    return std::pair{trigger.type.hears_close && !host.is_closed(),
                     plan().functions[trigger.run].rank};
  };
  for (const auto& [trigger, host] : triggers_) {
    if (!host.is_waiting()) continue;
    if (host.timer() != never) return false;
    if (stuck == nullptr || rank(host) < rank(*stuck)) stuck = &host;
  }
  if (stuck != nullptr) {
    fail(describe_trigger(plan(), stuck->index()) + " " + stuck->describe_wait() +
         ", and nothing more can come" +
         (tolerated_error_.empty() ? "" : "; earlier, " + tolerated_error_));
  }
  return true;
}

std::string Request::describe_activity() const {
  if (!unfinished_.empty()) {
    return "function " + quote(plan().functions[unfinished_.begin()->first].spec.name) +
           " had not finished";
  }
  for (const auto& [trigger, host] : triggers_) {
    if (host.is_waiting()) return describe_trigger(plan(), trigger) + " " + host.describe_wait();
  }
  return "its objects were being persisted";
}

std::vector<ObjectPtr> Request::take_replies() {
  const auto by_key = [](const auto& a, const auto& b) { return a->ref().key < b->ref().key; };
  if (!std::is_sorted(replies_.begin(), replies_.end(), by_key)) {
    std::stable_sort(replies_.begin(), replies_.end(), by_key);
  }
  return std::move(replies_);
}

ObjectPtr Request::find(BucketIndex bucket, const std::string& key) const {
  const auto found = kept_.find({bucket, key});
  return found == kept_.end() ? nullptr : found->second;
}

const TriggerHost* Request::actor_proxy(TriggerIndex actor) const {
  const auto found = triggers_.find(actor);
  return found == triggers_.end() ? nullptr : &found->second;
}

void Request::close_actors() {
  for (const TriggerHost* host : closable_) {
    if (plan().triggers[host->index()].type.scope != Scope::actor) continue;
    if (host->held_count() == 0 || host->is_closed()) continue;
    scope_.out.handoffs.push_back({host->index(), info_->id, nullptr});
  }
}

ObjectPtr Request::take_from(TriggerIndex actor, ObjectId object) {
  ObjectPtr taken;
  with_trigger(actor, [&](TriggerHost& host) {
    taken = host.take(object);
    host.tell(scope_.now, [&](Trigger&, TriggerContext& ctx) {
      if (host.held_count() == 0)
        ctx.set_timer(std::nullopt);
      else if (taken)
        ActorProxy::wait_anew(ctx);
    });
  });
  return taken;
}

}  // namespace sakia::impl
