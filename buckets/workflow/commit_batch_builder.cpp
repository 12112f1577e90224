#include "buckets/workflow/commit_batch_builder.hpp"

#include <algorithm>

namespace sakia::impl {

void CommitBatchBuilder::on_resume() {
  ++resume_count_;
  const auto is_own = [&](TriggerIndex trigger) { return triggers_.has(trigger); };
  is_owed_ = is_owed_ || !std::ranges::all_of(inputs_.ordered(), is_own);
}

void CommitBatchBuilder::add_end(ActiveRequest& active, Outcome outcome) {
  const bool has_effects = active.request.has_unsaved_effect();
  const bool succeeded = outcome.state == Outcome::State::succeeded;
  CheckpointPtr last;
  if (active.is_new) {
    CheckpointPtr first = active.checkpoints.whole();
    if (!first) first = take_checkpoint(active, Request::Extent::whole);
    if (!first) first = std::make_shared<const Checkpoint>(Checkpoint{.request = active.id});
    next_.changes.fired.push_back({active.fired_by, first});
    last = first->calls.empty() && !first->late ? nullptr : first;
  } else if (!succeeded) {
    last =
        has_effects ? take_checkpoint(active, Request::Extent::whole) : active.checkpoints.whole();
  }
  Ended ended{std::move(outcome), succeeded ? nullptr : std::move(last), active.request.put_keys(),
              active.request.unstarted_children()};
  // An end that leaves a serial group must not be stored after the next invocation's writes.
  // Nor must that of a window's firing, after what has waited for it.
  if (has_effects || active.request.is_in_group() || active.sender.awaited_by || active.is_new ||
      active.is_storing || has_unstored_read()) {
    next_.changes.ended.push_back(std::move(ended));
  } else {
    scope_.out.news.emplace_back(std::move(ended));
  }
}

void CommitBatchBuilder::yield(TriggerIndex trigger) {
  next_.changes.streams.push_back(triggers_.yield(trigger));
  next_.yielded.push_back(trigger);
}

OutboxEntryId CommitBatchBuilder::add_outbox_entry(const CrossRequestObject& sent, Time position,
                                                   Time rank) {
  const OutboxEntryId id{scope_.now, origin_, ++last_outbox_entry_};
  new_outbox_entries_.emplace_hint(new_outbox_entries_.end(), id,
                                   OutboxEntry{scope_.plan->triggers[sent.trigger].name,
                                               sent.object, position, rank, sent.from});
  return id;
}

ObjectPtr CommitBatchBuilder::find_persisted(BucketIndex bucket, const std::string& key) {
  for (const RequestScope::Persisted* objects : {&scope_.persisted, &storing_persisted_}) {
    if (const auto found = objects->find({bucket, key}); found != objects->end()) {
      (objects == &storing_persisted_ ? storing_was_read_ : next_was_read_) = true;
      return found->second;
    }
  }
  return nullptr;
}

std::vector<event::Hold> CommitBatchBuilder::holds_for_others() const {
  std::vector<event::Hold> holds;
  for (const TriggerIndex trigger : inputs_.ordered()) {
    const Time from = triggers_.has(trigger) ? never : inputs_.hold_for_others(trigger);
    if (from != never) holds.push_back({trigger, from});
  }
  return holds;
}

CheckpointPtr CommitBatchBuilder::take_checkpoint(ActiveRequest& active, Request::Extent extent) {
  std::optional<Checkpoint> made = active.request.take_checkpoint(extent);
  if (!made) return nullptr;
  active.complete(*made);
  return std::make_shared<const Checkpoint>(std::move(*made));
}

bool CommitBatchBuilder::has_unsaved() const {
  const Changes& changes = next_.changes;
  if (!scope_.sink_objects.empty()) return true;
  // Objects from other engines are stored already, but the server must learn that they pile up.
  constexpr std::size_t most_untold = 1000;
  if (inputs_.size() >= waiting_objects_ + most_untold) return true;
  return !unsaved_.empty() || !changes.ended.empty() || !changes.streams.empty() ||
         !changes.delivered_outbox_entries.empty() || !next_.puts.empty() ||
         !new_outbox_entries_.empty() || !scope_.persisted.empty() || triggers_.has_changed() ||
         actors_.has_changed() || is_owed_ || scope_.group_turns.has_unsaved_ends() ||
         holds_for_others() != sent_holds_ || (scope_.validator && scope_.validator->has_unsaved());
}

bool CommitBatchBuilder::add_checkpoint(ActiveRequest& active) {
  if (!active.is_unsaved) return true;
  active.is_unsaved = false;
  CheckpointPtr checkpoint = take_checkpoint(active, Request::Extent::cheapest);
  if (!checkpoint) return false;
  active.checkpoints.add(checkpoint);
  active.is_storing = true;
  storing_.push_back(active.id);
  if (std::exchange(active.is_new, false)) {
    next_.changes.fired.push_back({std::move(active.fired_by), std::move(checkpoint)});
  } else {
    next_.changes.checkpoints.push_back(std::move(checkpoint));
  }
  return true;
}

void CommitBatchBuilder::send() {
  Changes& changes = next_.changes;
  storing_was_read_ = std::exchange(next_was_read_, false);
  storing_persisted_ = std::exchange(scope_.persisted, {});
  for (const auto& [place, object] : storing_persisted_) {
    changes.persisted.push_back({scope_.plan->buckets[place.first].name, object});
  }
  changes.sink_objects = scope_.take_sink_objects();
  triggers_.take_changes(changes);
  actors_.take_changes(next_);
  changes.waiting_objects = waiting_objects_ = inputs_.size();
  next_.holds = sent_holds_ = holds_for_others();
  next_.resumes = resume_count_;
  is_owed_ = false;
  if (scope_.validator) changes.edits = scope_.validator->take_edits(next_.puts);
  for (auto& entry : std::exchange(new_outbox_entries_, {}))
    changes.new_outbox_entries.emplace_back(entry);
  is_storing_ = true;
  scope_.group_turns.on_storing();
  scope_.group_order.on_storing();
  scope_.out.news.emplace_back(std::make_shared<news::CommitBatch>(std::exchange(next_, {})));
}

std::vector<RequestId> CommitBatchBuilder::on_stored() {
  is_storing_ = storing_was_read_ = false;
  storing_persisted_.clear();
  if (scope_.validator) scope_.validator->on_stored();
  scope_.group_turns.on_stored();
  for (const RequestId id : scope_.group_order.take_stored()) scope_.leave_group_order(id);
  return std::exchange(storing_, {});
}

}  // namespace sakia::impl
