// What an engine does only on a server: commit batches, and the calls of outsiders.
#include "buckets/workflow/workflow_engine.hpp"
#include "core/limits.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// A checkpoint costs as much as it holds, so a large one is followed by a rest some thirty times
/// that long. Otherwise a wide request would write its width once for each invocation.
Duration rest_after(const Checkpoint& checkpoint) {
  constexpr std::int64_t free_items = 100;
  std::int64_t items = std::ssize(checkpoint.sends) + std::ssize(checkpoint.kept) +
                       std::ssize(checkpoint.replies) + std::ssize(checkpoint.put_keys);
  for (const Checkpoint::Call& call : checkpoint.calls) items += std::ssize(call.inputs);
  for (const TriggerImage& image : checkpoint.triggers) items += std::ssize(image.held);
  return items <= free_items ? Duration{} : items * limits::rest_per_checkpoint_object;
}

}  // namespace

void WorkflowEngine::on(event::Resume& resume) {
  const Checkpoint& from = *resume.checkpoint;
  Entry& entry = open({from.request, from.params, 0, from.repeats}, nullptr);
  entry.request.timeout = from.timeout;
  if (!scope_.is_server) {
    // Only a stored request needs a deadline that outlasts the engine, whose clock may be fake.
    entry.request.deadline = later(scope_.now, from.timeout);
    entry.request.restore(from, resume.side_effects_from);
    return settle(entry);
  }
  entry.request.deadline = from.deadline;
  entry.last = std::move(resume.checkpoint);
  if (from.deadline == never) count_as_firing(entry);
  Time& position = entry.sender.position;
  if (from.begun_at != Time{}) position = from.begun_at;
  // One that waited for a delay takes its place as of when that was over.
  if (from.calls.empty() && !from.sends.empty()) {
    position = std::max(position, std::min(scope_.now, from.sends.front().due));
  }
  ++resume_count_;
  owes_commit_batch_ =
      owes_commit_batch_ || !std::ranges::all_of(inputs_.ordered(), [&](TriggerIndex trigger) {
        return shared_.has(trigger);
      });
  entry.request.restore(from, resume.side_effects_from);
  const RequestId id = entry.id;
  settle(entry);
  Entry* left = find(id);
  if (left == nullptr) return;
  if (left->request.deadline <= scope_.now) return time_out(*left);
  // Objects that it had sent may wait for those of the invocations that it runs again.
  if (from.last_serial > 0) inputs_.hold_own_objects(left->sender);
}

void WorkflowEngine::on(event::Control& control) {
  const Controls& controls = *control.controls;
  scope_.set_switches(controls);
  is_paused_ = controls.is_paused;
  if (scope_.validator) scope_.validator->pause(controls.is_paused);
  const bool all_on = std::ranges::all_of(
      scope_.switches, [](auto state) { return state == RequestScope::Switch::on; });
  scope_.out.orders.emplace_back(order::Restrict{controls.is_paused, !all_on, controls.is_standby});

  std::vector<Entry*> oldest_first;
  for (auto& [id, entry] : requests_) oldest_first.push_back(&entry);
  std::ranges::sort(oldest_first, {}, [](const Entry* entry) { return entry->sender.position; });
  for (Entry* entry : oldest_first) {
    entry->request.on_switches();
    settle(*entry);
  }
  shared_.close_deleted();
}

void WorkflowEngine::on(event::PutInto& into) {
  Entry* entry = find(into.put->request);
  if (entry == nullptr) {
    *into.answer = PutResult::ended;
    return;
  }
  if (entry->request.put(*into.put)) {
    next_commit_batch_.puts.push_back(std::move(into.answer));
  } else {
    *into.answer = PutResult::full;
  }
  settle(*entry);
}

void WorkflowEngine::on(event::Flush& flush) {
  if (!drain_) drain_ = Drain{};
  drain_->flushes.emplace(later(scope_.now, flush.timeout), std::move(flush.answer));
}

void WorkflowEngine::on(event::Adopt& adopt) {
  shared_.adopt(adopt.trigger, adopt.stream.get());
  inputs_.hold_outside(adopt.trigger, adopt.hold);
  shared_.close_deleted();
}

void WorkflowEngine::on(event::Yield& yield) {
  inputs_.clear(yield.trigger);  // They are outbox entries, which its next owner gets.
  next_commit_batch_.changes.streams.push_back(shared_.yield(yield.trigger));
  next_commit_batch_.yielded.push_back(yield.trigger);
}

void WorkflowEngine::on(event::Deliver& deliver) {
  CrossRequestObject cross_request_object{
      deliver.trigger, scope_.store->take_over(deliver.outbox_entry.object), deliver.id};
  inputs_.push(std::move(cross_request_object), deliver.outbox_entry.request_begun_at,
               deliver.outbox_entry.rank);
}

void WorkflowEngine::on(event::InspectRequest& inspect) {
  const Entry* entry = find(inspect.request);
  if (entry == nullptr) return;
  entry->request.describe(*inspect.answer);
  scope_.firing_order.describe(*scope_.plan, inspect.request, *inspect.answer);
  if (scope_.validator) scope_.validator->describe(inspect.request, *inspect.answer);
  scope_.out.orders.emplace_back(std::move(inspect));
}

void WorkflowEngine::on(event::InspectApp& inspect) {
  for (const auto& [id, entry] : requests_) entry.request.describe(*inspect.answer);
  shared_.describe(*inspect.answer);
  scope_.firing_order.describe(*inspect.answer);
  if (scope_.validator) scope_.validator->describe(*inspect.answer);
  scope_.out.orders.emplace_back(std::move(inspect));
}

ObjectPtr WorkflowEngine::find_persisted(std::string_view bucket, const std::string& key) {
  const auto index = scope_.buckets.find(bucket);
  if (!index) return nullptr;
  for (const RequestScope::Persisted* objects : {&scope_.persisted, &storing_persisted_}) {
    if (const auto found = objects->find({*index, key}); found != objects->end()) {
      (objects == &storing_persisted_ ? has_shown_storing_ : has_shown_next_) = true;
      return found->second;
    }
  }
  return nullptr;
}

OutboxEntryId WorkflowEngine::make_outbox_entry(const Entry& from,
                                                const CrossRequestObject& cross_request_object,
                                                Time rank) {
  const OutboxEntryId id{scope_.now, last_firing_.origin, ++last_outbox_entry_};
  new_outbox_entries_.emplace_hint(
      new_outbox_entries_.end(), id,
      OutboxEntry{scope_.plan->triggers[cross_request_object.trigger].name,
                  cross_request_object.object, from.sender.position, rank});
  return id;
}

std::vector<event::Hold> WorkflowEngine::holds_for_others() const {
  std::vector<event::Hold> holds;
  for (const TriggerIndex trigger : inputs_.ordered()) {
    const Time from = shared_.has(trigger) ? never : inputs_.hold_for_others(trigger);
    if (from != never) holds.push_back({trigger, from});
  }
  return holds;
}

void WorkflowEngine::end_on_server(Entry& entry, Outcome outcome) {
  Request& request = entry.request;
  const bool has_effects = request.has_unsaved_effect();
  const bool succeeded = outcome.state == Outcome::State::succeeded;
  if (entry.is_new) {
    auto first = entry.last ? entry.last : take_checkpoint(entry);
    if (!first) first = std::make_shared<const Checkpoint>(Checkpoint{.request = entry.id});
    next_commit_batch_.changes.fired.push_back({entry.fired_by, first});
    entry.last = first->calls.empty() && !first->late ? nullptr : first;
  } else if (has_effects && !succeeded) {
    entry.last = take_checkpoint(entry);
  }
  Ended ended{std::move(outcome), succeeded ? nullptr : std::move(entry.last), request.put_keys()};
  if (has_effects || entry.is_new || entry.is_storing || has_shown_next_ || has_shown_storing_) {
    next_commit_batch_.changes.ended.push_back(std::move(ended));
  } else {
    scope_.out.news.emplace_back(std::move(ended));
  }
}

CheckpointPtr WorkflowEngine::take_checkpoint(Entry& entry) {
  std::optional<Checkpoint> made = entry.request.take_checkpoint();
  if (!made) return nullptr;
  made->timeout = entry.request.timeout;
  made->deadline = entry.request.deadline;
  made->begun_at = entry.sender.position;
  return std::make_shared<const Checkpoint>(std::move(*made));
}

bool WorkflowEngine::has_unsaved() const {
  const Changes& changes = next_commit_batch_.changes;
  return !unsaved_.empty() || !changes.ended.empty() || !changes.streams.empty() ||
         !changes.delivered_outbox_entries.empty() || !next_commit_batch_.puts.empty() ||
         !new_outbox_entries_.empty() || !scope_.persisted.empty() || shared_.has_changed() ||
         owes_commit_batch_ || holds_for_others() != told_holds_ ||
         (scope_.validator && scope_.validator->has_unsaved());
}

bool WorkflowEngine::is_resting(const Entry& entry) const {
  return entry.rests_until > scope_.now && entry.request.is_working();
}

Time WorkflowEngine::put_off_commit_batch_until() const {
  if (!next_commit_batch_.changes.ended.empty() || !next_commit_batch_.puts.empty() ||
      !next_commit_batch_.yielded.empty()) {
    return never;
  }
  Time until = never;
  for (const RequestId id : unsaved_) {
    const auto found = requests_.find(id);
    if (found == requests_.end() || !is_resting(found->second)) return never;
    until = std::min(until, found->second.rests_until);
  }
  return until;
}

void WorkflowEngine::add_to_commit_batch(Entry& entry) {
  if (is_resting(entry) && !entry.request.is_tied_to_commit_batch())
    return unsaved_.push_back(entry.id);
  entry.is_listed = false;
  CheckpointPtr checkpoint = take_checkpoint(entry);
  if (!checkpoint) return end(entry, Outcome::State::failed, entry.request.error());
  entry.last = checkpoint;
  entry.rests_until = scope_.now + rest_after(*checkpoint);
  entry.is_storing = true;
  storing_.push_back(entry.id);
  if (std::exchange(entry.is_new, false)) {
    next_commit_batch_.changes.fired.push_back({std::move(entry.fired_by), std::move(checkpoint)});
  } else {
    next_commit_batch_.changes.checkpoints.push_back(std::move(checkpoint));
  }
}

void WorkflowEngine::commit_batch() {
  note_backlog();
  if (scope_.validator) {
    scope_.validator->step();
    if (!scope_.is_server) persist_edits();
  }
  if (!scope_.is_server || is_storing_ || !has_unsaved()) return;
  commit_batch_at_ = put_off_commit_batch_until();
  if (commit_batch_at_ != never) return;
  for (const RequestId id : std::exchange(unsaved_, {})) {
    if (Entry* entry = find(id); entry != nullptr && entry->is_listed) add_to_commit_batch(*entry);
  }
  Changes& changes = next_commit_batch_.changes;
  has_shown_storing_ = std::exchange(has_shown_next_, false);
  storing_persisted_ = std::exchange(scope_.persisted, {});
  for (const auto& [place, object] : storing_persisted_) {
    changes.persisted.push_back({scope_.plan->buckets[place.first].name, object});
  }
  shared_.take_changes(changes);
  changes.waiting_objects = inputs_.size();
  next_commit_batch_.holds = told_holds_ = holds_for_others();
  next_commit_batch_.resumes = resume_count_;
  owes_commit_batch_ = false;
  if (scope_.validator) changes.edits = scope_.validator->take_edits(next_commit_batch_.puts);
  for (auto& outbox_entry : std::exchange(new_outbox_entries_, {}))
    changes.new_outbox_entries.emplace_back(outbox_entry);
  busy_with_.reset();
  is_storing_ = true;
  scope_.out.news.emplace_back(
      std::make_shared<news::CommitBatch>(std::exchange(next_commit_batch_, {})));
}

void WorkflowEngine::on(event::Stored& /*stored*/) {
  is_storing_ = has_shown_storing_ = false;
  storing_persisted_.clear();
  if (scope_.validator) scope_.validator->on_stored();
  for (const RequestId id : std::exchange(storing_, {})) {
    Entry* entry = find(id);
    if (entry == nullptr) continue;
    entry->is_storing = false;
    entry->request.on_stored();
  }
}

}  // namespace sakia::impl
