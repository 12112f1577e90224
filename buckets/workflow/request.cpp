#include "buckets/workflow/request.hpp"

#include "buckets/workflow/late_objects.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {

template <class Event>
void Request::with_trigger(TriggerIndex trigger, Event event) {
  if (!error_.empty()) return;
  try {
    if (triggers_.tell(trigger, event)) {
      const auto is_needless = [this](FunctionIndex one) { return triggers_.is_needless(one); };
      // Or a restart would bring a serial one back, after later ones of its group.
      if (invocations_.cancel_if(is_needless)) note_effect();
      children_.drop_if([this](BucketIndex one) { return triggers_.is_finished(one); });
    }
  } catch (const std::exception& error) {
    fail(describe_trigger(plan(), trigger) + " failed: " + error.what());
  }
  TriggerEffects& effects = scope_.effects;
  for (auto& firing : effects.firings) {
    invoke(plan().triggers[trigger].run, std::move(firing.inputs), trigger);
  }
  for (const SourceId source : effects.reruns) {
    scope_.out.orders.emplace_back(order::Rerun{{id(), static_cast<std::uint64_t>(source)}});
  }
  effects.firings.clear();
  effects.diverted.clear();
  effects.reruns.clear();
}

bool Request::tell_watchers(FunctionIndex function, std::uint64_t serial, TriggerEvent::Kind kind) {
  const Source source{SourceId{serial}, plan().functions[function].spec.name};
  bool is_tolerated = false;
  for (const TriggerIndex watcher : plan().functions[function].watchers) {
    with_trigger(watcher, [&](TriggerHost& host) {
      is_tolerated |= host.tell_of_source(kind, source, scope_.now);
    });
  }
  return is_tolerated;
}

std::string Request::describe_function(FunctionIndex function) const {
  return "function " + quote(plan().functions[function].spec.name);
}

void Request::fail(std::string error) {
  if (!error_.empty()) return;
  error_ = std::move(error);
  is_torn_ = true;
}

std::string Request::describe_invocation_limit() const {
  return "would pass the limit of " + std::to_string(plan().spec.max_invocations) +
         " invocations (if this is no runaway cycle, raise max_invocations)";
}

void Request::spend(std::uint64_t invocations, FunctionIndex last) {
  if (invocations_.spend(invocations)) return;
  fail(describe_function(last) + " " + describe_invocation_limit());
}

void Request::invoke(FunctionIndex function, std::vector<ObjectPtr> inputs,
                     std::optional<TriggerIndex> fired_by) {
  if (!error_.empty() || triggers_.is_needless(function)) return;
  spend(1, function);
  if (error_.empty()) invocations_.start(function, std::move(inputs), fired_by);
}

bool Request::finish(FunctionIndex function) {
  if (!invocations_.finish(function)) return false;
  has_unsaved_work_ = true;
  // Its invocation ID would let it run again, but there is no need to.
  if (plan().functions[function].spec.side_effects) has_unsaved_effect_ = needs_checkpoint_ = true;
  return true;
}

void Request::leave_group(InvocationKey key, FunctionIndex function, bool has_written) {
  if (!plan().functions[function].spec.is_serial) return;
  const bool must_be_stored = scope_.is_server ? has_unsaved_effect_ : has_written;
  // Even one that wrote nothing must not run again once the next one's writes are stored. So its
  // end goes into the next commit batch.
  if (scope_.is_server || must_be_stored) note_effect();
  scope_.group_turns.finish(key, must_be_stored);
}

void Request::on(const event::Started& started) {
  if (!has_unfinished(started.function)) return;
  tell_watchers(started.function, started.key.serial, TriggerEvent::Kind::source_started);
}

void Request::on(const event::Continued& continued) {
  invocations_.chain(continued.to, finish(continued.from));
  spend(continued.hops, continued.to->function);
  if (batch_) note_success(continued.from, continued.to->serial);
}

void Request::note_success(FunctionIndex function, std::uint64_t serial) {
  batch_->on_success(function, serial);
  continue_batch();
}

void Request::continue_batch() {
  try {
    if (error_.empty() && batch_->go_on()) note_effect();
  } catch (const Error& error) {
    error_ = error.what();
  }
}

bool Request::split(const event::GaveUp& gave_up) {
  const Invocation& invocation = *gave_up.invocation;
  bool is_taken = false;
  try {
    is_taken = batch_->on_failure(gave_up);
  } catch (const Error& error) {
    // The invocation stays in the checkpoint, for a retry.
    error_ = gave_up.error + "; its input cannot be split: " + error.what();
    return true;
  }
  if (is_taken) invocations_.forget(invocation.serial);
  continue_batch();
  if (is_taken) {
    tell_watchers(invocation.function, invocation.serial, TriggerEvent::Kind::source_finished);
  }
  return is_taken;
}

std::string Request::refuse_delays(const Commit& commit) const {
  if (deadline == never) return {};
  for (const auto& call : commit.calls) {
    const auto* sent = std::get_if<Commit::Send>(&call);
    if (sent == nullptr || sent->delay <= Duration{} || later(scope_.now, sent->delay) < deadline)
      continue;
    return "failed: it delays an object for the bucket " +
           quote(plan().buckets[sent->bucket].name) + " by " + format_duration(sent->delay) +
           ", which is past the request's deadline of " + format_duration(timeout) +
           "; give the request a longer timeout";
  }
  return {};
}

std::string Request::refuse_children(const Commit& commit) const {
  if (commit.children.empty()) return {};
  if (!invocations_.can_spend(commit.children.size())) return describe_invocation_limit();
  if (invocations_.info().parent.depth < most_child_depth) return {};
  return "failed: its call of " + quote(commit.children.front().entry) +
         " passes the depth limit of " + std::to_string(most_child_depth) +
         " nested child requests (for a long loop, send to a bucket)";
}

void Request::start_children(FunctionIndex caller, std::vector<ChildCall> calls) {
  spend(calls.size(), caller);
  if (scope_.is_server) note_effect();
  const Duration child_timeout = deadline == never ? Duration::max() : timeout;
  try {
    for (ChildCall& call : calls)
      children_.add(std::move(call), invocations_.info(), child_timeout);
  } catch (const Error& error) {
    fail(error.what());
  }
}

void Request::on(const event::ChildResult& result) {
  const RequestChildren::Child* waiting = children_.find(result.number);
  if (waiting == nullptr) return;
  const bool has_failed = !result.error.empty();
  if (has_failed && !waiting->on_failure) {
    // The call stays in the checkpoint, for a retry.
    error_ = describe_child_failure(*waiting->call, result);
    children_.note_failed(result.number);
    return;
  }
  const RequestChildren::Child child = children_.take(result.number);
  // The child's record expires, and a restart after that would start it again.
  has_unsaved_effect_ = needs_checkpoint_ = true;
  const ObjectRef& input = child.call->input->ref();
  const ObjectRef labels{.key = input.key, .group = input.group};
  if (has_failed) {
    tolerated_error_ = describe_child_failure(*child.call, result);
    pass_on(*child.on_failure, labels, Payload{result.error});
  } else if (child.reply_to) {
    pass_on(*child.reply_to, labels, result.result->payload());
  }
}

void Request::on(event::Committed& committed) {
  using Verdict = TransactionValidator::Verdict;
  if (!has_unfinished(committed.function)) return;
  std::string refusal = refuse_delays(committed.commit);
  if (refusal.empty()) refusal = refuse_children(committed.commit);
  const Verdict verdict = scope_.validator && refusal.empty() ? scope_.validator->commit(committed)
                                                              : Verdict::untouched;
  if (verdict == Verdict::conflict) return;
  if (verdict == Verdict::full) refusal = scope_.validator->describe_full();
  if (!refusal.empty()) {
    // The invocation stays in the checkpoint, for a retry.
    error_ = describe_function(committed.function) + " " + refusal;
    return;
  }
  finish(committed.function);
  if (verdict == Verdict::taken) note_effect();
  invocations_.forget(committed.key.serial);
  if (auto& calls = committed.commit.children; !calls.empty()) {
    start_children(committed.function, std::move(calls));
  }
  Persist persist{id(), {}};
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
  leave_group(committed.key, committed.function, verdict == Verdict::taken);
  if (batch_) note_success(committed.function, committed.key.serial);
  tell_watchers(committed.function, committed.key.serial, TriggerEvent::Kind::source_finished);
}

void Request::on_send(Commit::Send& sent, Persist& persist) {
  if (sent.delay > Duration{}) {
    pending_.delay(later(scope_.now, sent.delay), {sent.bucket, sent.object});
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

void Request::expect(const Commit::Expect& expect) {
  for (const TriggerIndex trigger : plan().buckets[expect.bucket].triggers) {
    const TriggerType& type = plan().triggers[trigger].type;
    if (!type.hears_expect || type.scope != TriggerType::Scope::request ||
        scope_.is_deleted(trigger))
      continue;
    with_trigger(trigger, [&](TriggerHost& host) { host.expect(expect.expectation, scope_.now); });
  }
}

void Request::on(const event::GaveUp& gave_up) {
  const Invocation& invocation = *gave_up.invocation;
  if (!finish(invocation.function)) return;
  if (scope_.validator && scope_.validator->give_up(invocation)) note_effect();
  leave_group(invocation.key(), invocation.function, false);
  if (batch_ && split(gave_up)) return;
  const FunctionPlan& function = plan().functions[invocation.function];
  if (!function.on_failure) {
    const bool is_tolerated =
        tell_watchers(invocation.function, invocation.serial, TriggerEvent::Kind::source_failed);
    // The invocation stays in the checkpoint, for a retry.
    if (!is_tolerated && error_.empty()) error_ = gave_up.error;
    if (!is_tolerated) return;
  }
  invocations_.forget(invocation.serial);
  tolerated_error_ = gave_up.error;
  scope_.out.warnings.push_back(
      {gave_up.error + "; the request goes on", id(), function.spec.name});
  if (!function.on_failure) return;
  // To triggers this is a commit like any other, so that a quorum does not fail for it.
  for (const ObjectPtr& input : invocation.inputs) {
    pass_on(*function.on_failure, input->ref(), input->payload());
  }
  pass_on(*function.on_failure, {.key = "error"}, Payload{gave_up.error});
  tell_watchers(invocation.function, invocation.serial, TriggerEvent::Kind::source_finished);
}

void Request::on(const event::Persisted& persisted) {
  --unwritten_persists_;
  if (!persisted.error.empty()) fail("cannot persist: " + persisted.error);
}

bool Request::put(const Put& put) {
  needs_checkpoint_ = true;
  if (!put.idempotency_key.empty()) {
    if (put_keys_.contains(put.idempotency_key)) return true;
    if (put_keys_.size() >= limits::keyed_puts) return false;
    put_keys_.insert(put.idempotency_key);
    if (deltas_) deltas_->changes.put_keys.push_back(put.idempotency_key);
  }
  note_effect();
  if (!put.objects.empty()) pending_.on_put(put.bucket);
  for (const ObjectPtr& object : put.objects) deliver(put.bucket, scope_.renew(*object));
  return true;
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

void Request::deliver(BucketIndex bucket, const ObjectPtr& object) {
  const auto& triggers = plan().buckets[bucket].triggers;
  if (is_advance(object->ref())) return advance(bucket, object);
  const auto& sinks = plan().buckets[bucket].sinks;
  if (triggers.empty() && sinks.empty()) keep(bucket, object);
  for (const std::uint32_t sink : sinks) scope_.sink_objects[sink].push_back(object);
  if (!sinks.empty()) note_effect();
  for (const TriggerIndex trigger : triggers) {
    if (!scope_.is_deleted(trigger)) give(trigger, object);
  }
}

void Request::advance(BucketIndex bucket, const ObjectPtr& object) {
  for (const TriggerIndex trigger : plan().buckets[bucket].triggers) {
    if (plan().triggers[trigger].type.has_watermark && !scope_.is_deleted(trigger)) {
      give(trigger, object);
    }
  }
}

void Request::keep(BucketIndex bucket, const ObjectPtr& object) {
  auto& [place, kept] = *kept_.try_emplace({bucket, object->ref().key}).first;
  if (deltas_ && deltas_->changes.kept.insert(place).second && kept) {
    deltas_->changes.released.push_back(kept);
  }
  kept = object;
}

void Request::deliver_delayed() {
  invocations_.begin_arrival(pending_.next_timer());
  while (error_.empty()) {
    const auto due = pending_.take_due();
    if (!due) break;
    deliver(due->bucket, scope_.renew(*due->object));
  }
  invocations_.end_arrival();
}

void Request::give(TriggerIndex trigger, const ObjectPtr& object) {
  const TriggerType::Scope scope = plan().triggers[trigger].type.scope;
  if (scope == TriggerType::Scope::app) {
    scope_.cross_request_objects.push_back({trigger, object});
    return note_effect();
  }
  if (scope == TriggerType::Scope::actor) scope_.out.handoffs.push_back({trigger, id(), object});
  with_trigger(trigger, [&](TriggerHost& host) { host.give(object, scope_.now); });
}

ObjectPtr Request::take_from(TriggerIndex actor, ObjectId object) {
  ObjectPtr taken;
  with_trigger(actor,
               [&](TriggerHost& proxy) { taken = triggers_.take_from_proxy(proxy, object); });
  return taken;
}

void Request::ring_timers() {
  deliver_delayed();
  for (const TriggerIndex trigger : triggers_.take_due()) {
    with_trigger(trigger, [&](TriggerHost& host) { host.ring(scope_.now); });
  }
}

void Request::on_switches() {
  pending_.drop_unwatched();
  invocations_.release_unpaused();
}

bool Request::close_triggers() {
  const auto closing = triggers_.choose_to_close(invocations_.unfinished(), pending_);
  for (const TriggerIndex trigger : closing) {
    if (plan().triggers[trigger].type.scope == TriggerType::Scope::actor) {
      scope_.out.handoffs.push_back({trigger, id(), nullptr});
    }
    with_trigger(trigger, [&](TriggerHost& host) { host.close(scope_.now); });
  }
  return !closing.empty();
}

bool Request::settle() {
  while (error_.empty() && close_triggers()) {
  }
  if (!error_.empty()) return true;
  if (!invocations_.unfinished().empty() || unwritten_persists_ > 0) return false;
  if (pending_.has_delayed() || !children_.empty() || (scope_.is_server && pending_.awaits_put()) ||
      triggers_.can_still_fire()) {
    // A long wait should not start over, with all the work before it, after a restart.
    needs_checkpoint_ = needs_checkpoint_ || has_unsaved_work_;
    return false;
  }
  error_ = describe_dead_end();
  return true;
}

void Request::abandon_work() {
  triggers_.close_actors(id());
  if (!invocations_.unfinished().empty()) scope_.cancel({id(), {}});
}

std::vector<ObjectPtr> Request::take_replies() {
  const auto by_key = [](const auto& a, const auto& b) { return a->ref().key < b->ref().key; };
  if (!std::ranges::is_sorted(replies_, by_key)) std::ranges::stable_sort(replies_, by_key);
  return std::move(replies_);
}

std::uint64_t Request::count_senders(BucketIndex bucket) const {
  std::uint64_t senders = triggers_.count_held_for(bucket);
  for (const auto& [function, count] : invocations_.unfinished()) {
    if (plan().functions[function].reaches[bucket]) senders += count;
  }
  return senders;
}

bool Request::can_send_to(BucketIndex bucket) const {
  if (count_senders(bucket) > 0 || scope_.is_fed_from_outside[bucket]) return true;
  const auto leads_there = [&](TriggerIndex index) {
    const TriggerPlan& trigger = plan().triggers[index];
    return trigger.type.scope != TriggerType::Scope::app &&
           plan().functions[trigger.run].reaches[bucket];
  };
  for (const BucketIndex coming : pending_.buckets()) {
    if (coming == bucket || std::ranges::any_of(plan().buckets[coming].triggers, leads_there)) {
      return true;
    }
  }
  return std::ranges::any_of(triggers_.waiting(), leads_there);
}

bool Request::has_unfinished_for(BucketIndex bucket) const {
  return std::ranges::any_of(invocations_.unfinished(), [&](const auto& entry) {
    return plan().functions[entry.first].reaches[bucket];
  });
}

ObjectPtr Request::find(BucketIndex bucket, const std::string& key) const {
  const auto found = kept_.find({bucket, key});
  return found == kept_.end() ? nullptr : found->second;
}

std::optional<Checkpoint> Request::take_checkpoint(Extent extent) {
  if (is_torn_) return std::nullopt;
  const CheckpointPolicy& policy = scope_.checkpoint_policy;
  if (batch_ && batch_->has_failed()) extent = Extent::whole;
  std::optional<Checkpoint> made;
  try {
    if (deltas_ && extent == Extent::cheapest) made = save_changes();
    // Only the delta shows what has died, and large objects should go now, not with the next one.
    if (!made || deltas_->size.is_mostly_dead(policy)) made = save_whole();
  } catch (const Error& error) {
    fail(error.what());
    return std::nullopt;
  }
  if (batch_) batch_->save(*made);
  if (!made->delta && extent == Extent::cheapest &&
      (deltas_ || ++whole_checkpoints_ >= policy.small_count ||
       metadata_size(*made) > policy.small_size)) {
    begin_deltas(*made);
  }
  needs_checkpoint_ = has_unsaved_effect_ = has_unsaved_work_ = false;
  return made;
}

Checkpoint Request::begin_checkpoint() const {
  return {.request = id(),
          .timeout = timeout,
          .deadline = deadline,
          .repeats = invocations_.info().repeats,
          .parent = invocations_.info().parent};
}

Checkpoint Request::save_whole() {
  Checkpoint made = begin_checkpoint();
  made.params = invocations_.info().params;
  made.replies = replies_;
  made.put_keys = put_keys();
  made.tolerated_error = tolerated_error_;
  triggers_.save(made);
  invocations_.save(made);
  pending_.save(made);
  children_.save(made);
  for (const auto& [place, object] : kept_) {
    made.kept.push_back({plan().buckets[place.first].name, object});
  }
  return made;
}

Checkpoint Request::save_changes() {
  auto& [changes, size] = *deltas_;
  Checkpoint made = begin_checkpoint();
  made.replies.assign(replies_.begin() + static_cast<std::ptrdiff_t>(changes.reply_count),
                      replies_.end());
  made.put_keys = std::move(changes.put_keys);
  if (tolerated_error_ != changes.tolerated_error) made.tolerated_error = tolerated_error_;
  triggers_.save_changes(made);
  invocations_.save_changes(made);
  pending_.save_changes(made);
  children_.save_changes(made);
  for (const auto& place : changes.kept) {
    made.kept.push_back({plan().buckets[place.first].name, kept_.at(place)});
  }
  made.delta = std::make_shared<const Checkpoint::Delta>(std::move(changes.delta));

  size.add(made, scope_.checkpoint_policy);
  for (const ObjectPtr& object : changes.released) size.release(*object, scope_.checkpoint_policy);
  size.release_state(changes.released_states);
  begin_changes(made.delta->number + 1);
  return made;
}

void Request::begin_deltas(const Checkpoint& whole) {
  if (!deltas_) deltas_ = std::make_unique<Deltas>();
  deltas_->size = {};
  deltas_->size.add(whole, scope_.checkpoint_policy);
  begin_changes(1);
  triggers_.note_changes_in(deltas_->changes, whole);
  invocations_.note_changes_in(deltas_->changes);
  pending_.note_changes_in(deltas_->changes);
  children_.note_changes_in(deltas_->changes);
}

void Request::begin_changes(std::uint64_t next_number) {
  RequestChanges& changes = deltas_->changes = {};
  changes.delta.number = next_number;
  changes.reply_count = replies_.size();
  changes.tolerated_error = tolerated_error_;
}

void Request::restore(const Checkpoint& checkpoint, Time side_effects_from) {
  invocations_.restore(checkpoint, side_effects_from);
  children_.restore_detached(checkpoint);
  replies_ = checkpoint.replies;
  put_keys_.insert(checkpoint.put_keys.begin(), checkpoint.put_keys.end());
  tolerated_error_ = checkpoint.tolerated_error;
  if (checkpoint.source && !checkpoint.calls.empty()) {
    batch_ = std::make_unique<SourceBatch>(scope_, invocations_, *checkpoint.source);
  }
  try {
    restore_parts(checkpoint);
  } catch (const Error& error) {
    return fail(error.what());
  }
  if (batch_) continue_batch();
  pending_.drop_unwatched();
  deliver_delayed();
}

void Request::restore_parts(const Checkpoint& checkpoint) {
  for (const Checkpoint::Call& call : checkpoint.calls) {
    const FunctionIndex function = require_name(scope_.functions, "function", call.function);
    if (batch_ && batch_->restore(function, call, checkpoint.last_serial == 0)) continue;
    if (call.serial != 0) {
      invocations_.restart(function, call);
      continue;
    }
    if (function == plan().entry && !batch_) pending_.await_puts();
    invoke(function, call.inputs, std::nullopt);
  }
  pending_.restore(checkpoint);
  children_.restore_awaited(checkpoint);
  for (const Checkpoint::Send& kept : checkpoint.kept) {
    if (const auto bucket = scope_.buckets.find(kept.bucket)) {
      kept_[{*bucket, kept.object->ref().key}] = kept.object;
    }
  }
  for (const TriggerImage& image : checkpoint.triggers) {
    scope_.last_object = std::max(scope_.last_object, image.last_object);
    if (image.held.empty() && !scope_.triggers.find(image.name)) continue;
    restore(require_name(scope_.triggers, "trigger", image.name), image);
  }
  if (checkpoint.late) restore(*checkpoint.late);
}

void Request::restore(TriggerIndex trigger, const TriggerImage& image) {
  const TriggerPlan& planned = plan().triggers[trigger];
  bool is_restored = false;
  if (planned.type.scope == TriggerType::Scope::request) {
    with_trigger(trigger, [&](TriggerHost& host) { is_restored = host.restore(planned, image); });
  }
  if (is_restored) return;
  for (const ObjectPtr& object : image.held) give(trigger, scope_.renew(*object));
}

void Request::restore(const Checkpoint::Late& late) {
  const TriggerIndex trigger = require_name(scope_.triggers, "trigger", late.trigger);
  if (plan().triggers[trigger].type.drops_late) return;
  const auto bucket = late_bucket_of(plan(), trigger);
  if (!bucket) throw Error{describe_late(plan(), trigger, late, true)};
  for (const ObjectPtr& object : late.objects) pass_on(*bucket, object->ref(), object->payload());
}

std::string Request::describe_dead_end() const {
  constexpr const char* needs_server = " (only a server takes objects from outside)";
  if (pending_.awaits_put()) return pending_.describe() + needs_server;
  const TriggerHost* stuck = triggers_.find_stuck();
  if (stuck == nullptr) return {};
  return describe_trigger(plan(), stuck->index()) + " " + stuck->describe_wait() +
         ", and nothing more can come" +
         (scope_.is_fed_from_outside[plan().triggers[stuck->index()].bucket] ? needs_server : "") +
         (tolerated_error_.empty() ? "" : "; earlier, " + tolerated_error_);
}

std::string Request::describe_activity() const {
  const auto& unfinished = invocations_.unfinished();
  if (!unfinished.empty())
    return describe_function(unfinished.begin()->first) + " had not finished";
  std::string wait = children_.describe();
  if (wait.empty()) wait = pending_.describe();
  if (wait.empty()) wait = triggers_.describe();
  return wait.empty() ? "its objects were being persisted" : wait;
}

void Request::describe(RequestActivity& activity) const {
  invocations_.describe(activity);
  pending_.describe_awaited(activity);
  children_.describe(activity);
  triggers_.describe(activity);
  pending_.describe_delayed(activity);
  activity.waits.resize(std::min(activity.waits.size(), RequestActivity::most_listed));
}

void Request::describe(AppActivity& activity) const {
  triggers_.describe(activity);
  invocations_.describe(activity);
}

}  // namespace sakia::impl
