#include "buckets/workflow/request.hpp"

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

Request::Request(RequestScope& scope, RequestInfo info, std::shared_ptr<std::uint64_t> shared_count)
    : scope_{scope},
      info_{make_recycled<RequestInfo>(std::move(info))},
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

void Request::fail(std::string error) {
  if (!error_.empty()) return;
  error_ = std::move(error);
  is_torn_ = true;
}

void Request::spend(std::uint64_t invocations, FunctionIndex last) {
  invocation_count_ += invocations;
  if (shared_count_) invocation_count_ = *shared_count_ += invocations;
  if (invocation_count_ <= plan().spec.max_invocations) return;
  fail("function " + quote(plan().functions[last].spec.name) + " would pass the limit of " +
       std::to_string(plan().spec.max_invocations) +
       " invocations (if this is no runaway cycle, raise max_invocations)");
}

void Request::begin(FunctionIndex entry, std::vector<ObjectPtr> inputs) {
  if (entry == plan().entry) awaited_ = scope_.awaited;
  invoke(entry, std::move(inputs), std::nullopt);
}

void Request::invoke(FunctionIndex function, std::vector<ObjectPtr> inputs,
                     std::optional<TriggerIndex> fired_by) {
  if (!error_.empty() || is_needless(function)) return;
  spend(1, function);
  if (error_.empty()) launch({info_, ++last_serial_, 0, function, 0, std::move(inputs)}, fired_by);
}

void Request::launch(Invocation invocation, std::optional<TriggerIndex> fired_by) {
  const std::uint64_t most = plan().spec.max_invocations;
  invocation.hop_budget = static_cast<std::uint32_t>(
      std::min(most_hops_in_place, most - std::min(most, invocation_count_)));
  ++unfinished_[invocation.function];
  InvocationPtr shared = make_recycled<Invocation>(std::move(invocation));
  if (!scope_.is_server) return scope_.run({std::move(shared)});
  Call& call = calls_.emplace_hint(calls_.end(), shared->serial, Call{shared, fired_by})->second;
  if (!starts_when_stored_ && !plan().functions[shared->function].spec.side_effects) {
    return release(call);
  }
  call.gate = Call::Gate::checkpoint;
  needs_checkpoint_ = true;
}

void Request::release(Call& call) {
  if (call.fired_by && scope_.switches[*call.fired_by] == RequestScope::Switch::paused) {
    call.gate = Call::Gate::paused_trigger;
    return;
  }
  call.gate = Call::Gate::none;
  ++released_;
  const bool has_effects = plan().functions[call.invocation->function].spec.side_effects;
  scope_.run({call.invocation, has_effects ? side_effects_from_ : Time{}});
}

bool Request::finish(FunctionIndex function) {
  const auto count = unfinished_.find(function);
  if (count == unfinished_.end()) return false;
  if (--count->second == 0) unfinished_.erase(count);
  has_unsaved_work_ = true;
  scope_.on_finished(function);
  // Its invocation ID would let it run again, but there is no need to.
  if (plan().functions[function].spec.side_effects) has_unsaved_effect_ = needs_checkpoint_ = true;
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
  const Invocation& next = *continued.to;
  if (finish(continued.from)) ++unfinished_[next.function];
  if (const auto call = calls_.find(next.serial); call != calls_.end()) {
    call->second = {continued.to};
  }
  spend(continued.hops, next.function);
}

std::string Request::refuse_delays(const Commit& commit) const {
  if (deadline == never) return {};
  for (const auto& call : commit.calls) {
    const auto* sent = std::get_if<Commit::Send>(&call);
    if (sent == nullptr || sent->delay <= Duration{} || later(scope_.now, sent->delay) < deadline)
      continue;
    return " failed: it delays an object for the bucket " +
           quote(plan().buckets[sent->bucket].name) + " by " + format_duration(sent->delay) +
           ", which is past the request's deadline of " + format_duration(timeout) +
           "; give the request a longer timeout";
  }
  return {};
}

void Request::on(event::Committed& committed) {
  if (const std::string refusal = refuse_delays(committed.commit);
      !refusal.empty() && unfinished_.contains(committed.function)) {
    // It stays among the calls, for a retry.
    error_ = "function " + quote(plan().functions[committed.function].spec.name) + refusal;
    return;
  }
  using Verdict = TransactionValidator::Verdict;
  const Verdict verdict = scope_.validator && unfinished_.contains(committed.function)
                              ? scope_.validator->commit(committed)
                              : Verdict::untouched;
  if (verdict == Verdict::full) {
    // It stays among the calls, for a retry.
    error_ = "function " + quote(plan().functions[committed.function].spec.name) + " " +
             scope_.validator->describe_full();
    return;
  }
  if (verdict == Verdict::conflict || !finish(committed.function)) return;
  if (verdict == Verdict::taken) note_effect();
  released_ -= calls_.erase(committed.key.serial);
  Persist persist{info_->id, {}};
  for (auto& call : committed.commit.calls) {
    if (auto* sent = std::get_if<Commit::Send>(&call)) {
      on_send(*sent, persist);
    } else if (auto* reply = std::get_if<Commit::Reply>(&call)) {
      replies_.push_back(std::move(reply->object));
    } else {
      expect(std::get<Commit::Expect>(call));
    }
  }
  if (verdict == Verdict::taken) {
    std::ranges::move(persist.sends, std::back_inserter(scope_.tied_sends));
  } else if (!persist.sends.empty()) {
    ++unwritten_persists_;
    scope_.out.persists.push_back(std::move(persist));
  }
  tell_finished(committed.key, committed.function);
}

void Request::on_send(Commit::Send& sent, Persist& persist) {
  if (sent.delay > Duration{}) {
    delayed_.push(later(scope_.now, sent.delay), {sent.bucket, sent.object});
    needs_checkpoint_ = true;  // Or the delay would start over with each restart.
  } else {
    sent.object->assign(ObjectId{++scope_.last_object});
    deliver(sent.bucket, sent.object);
  }
  if (!sent.persist) return;
  if (!scope_.is_server) return persist.sends.push_back(std::move(sent));
  scope_.persisted[{sent.bucket, sent.object->ref().key}] = sent.object;
  note_effect();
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
  if (scope_.validator && scope_.validator->give_up(invocation)) note_effect();
  const FunctionPlan& function = plan().functions[invocation.function];

  if (!function.on_failure && !is_tolerated(invocation)) {
    // It stays among the calls, for a retry.
    if (error_.empty()) error_ = gave_up.error;
    return;
  }
  released_ -= calls_.erase(invocation.serial);
  tolerated_error_ = gave_up.error;
  scope_.out.warnings.push_back(
      {gave_up.error + "; the request goes on", info_->id, function.spec.name});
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
    const auto object = scope_.store->make_object(ref, payload);
    object->assign(ObjectId{++scope_.last_object});
    deliver(bucket, object);
  } catch (const Error& error) {
    fail("cannot send to bucket " + quote(plan().buckets[bucket].name) + ": " + error.what());
  }
}

void Request::on(const event::Persisted& persisted) {
  --unwritten_persists_;
  if (!persisted.error.empty()) fail("cannot persist: " + persisted.error);
}

void Request::deliver(BucketIndex bucket, const ObjectPtr& object) {
  const auto& triggers = plan().buckets[bucket].triggers;
  if (triggers.empty()) kept_[{bucket, object->ref().key}] = object;
  for (const TriggerIndex trigger : triggers) {
    if (!scope_.is_deleted(trigger)) give(trigger, object);
  }
}

void Request::give(TriggerIndex trigger, const ObjectPtr& object) {
  const Scope scope = plan().triggers[trigger].type.scope;
  if (scope == Scope::app) {
    scope_.cross_request_objects.push_back({trigger, object});
    return note_effect();
  }
  if (scope == Scope::actor) scope_.out.handoffs.push_back({trigger, info_->id, object});
  with_trigger(trigger, [&](TriggerHost& host) { host.give(object, scope_.now); });
}

void Request::deliver_delayed() {
  while (error_.empty()) {
    const auto item = delayed_.pop(scope_.now);
    if (!item) return;
    deliver(item->bucket, scope_.renew(*item->object));
  }
}

bool Request::put(const Put& put) {
  needs_checkpoint_ = true;
  if (!put.idempotency_key.empty()) {
    if (put_keys_.contains(put.idempotency_key)) return true;
    if (put_keys_.size() >= limits::keyed_puts) return false;
    put_keys_.insert(put.idempotency_key);
  }
  note_effect();
  if (!put.objects.empty()) std::erase(awaited_, put.bucket);
  for (const ObjectPtr& object : put.objects) deliver(put.bucket, scope_.renew(*object));
  return true;
}

void Request::expect(const Commit::Expect& expect) {
  for (const TriggerIndex trigger : plan().buckets[expect.bucket].triggers) {
    const TriggerType& type = plan().triggers[trigger].type;
    if (!type.hears_expect || type.scope != Scope::request || scope_.is_deleted(trigger)) continue;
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
  std::erase_if(calls_, [&](auto& call) {
    if (!is_needless(call.second.invocation->function)) return false;
    if (call.second.gate == Call::Gate::none) --released_;
    return true;
  });
  for (auto count = unfinished_.begin(); count != unfinished_.end();) {
    if (!is_needless(count->first)) {
      ++count;
      continue;
    }
    scope_.cancel({info_->id, count->first});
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
  Time next = delayed_.next_timer();
  for (const auto& [trigger, time] : timers_) next = std::min(next, time);
  return next;
}

void Request::ring_timers() {
  deliver_delayed();
  std::vector<TriggerIndex> due;
  for (const auto& [trigger, time] : timers_) {
    if (time <= scope_.now) due.push_back(trigger);
  }
  for (const TriggerIndex trigger : due) {
    if (scope_.is_deleted(trigger)) {
      timers_.erase(trigger);
      continue;
    }
    with_trigger(trigger, [&](TriggerHost& host) { host.ring(scope_.now); });
  }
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
