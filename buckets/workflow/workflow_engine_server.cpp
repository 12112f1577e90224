// What a ledger does only on a server: cuts, and the calls of outsiders.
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

void Ledger::on(event::Resume& resume) {
  const Checkpoint& from = *resume.checkpoint;
  Entry& entry = open({from.request, from.params, 0, from.repeats}, nullptr);
  entry.request.timeout = from.timeout;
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
  owes_cut_ = owes_cut_ || !std::ranges::all_of(inputs_.ordered(), [&](TriggerIndex trigger) {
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

void Ledger::on(event::Control& control) {
  const Controls& controls = *control.controls;
  scope_.set_switches(controls);
  is_paused_ = controls.is_paused;
  if (scope_.clerk) scope_.clerk->pause(controls.is_paused);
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

void Ledger::on(event::PutInto& into) {
  Entry* entry = find(into.put->request);
  if (entry == nullptr) {
    *into.answer = PutResult::ended;
    return;
  }
  if (entry->request.put(*into.put)) {
    next_cut_.puts.push_back(std::move(into.answer));
  } else {
    *into.answer = PutResult::full;
  }
  settle(*entry);
}

void Ledger::on(event::Flush& flush) {
  if (!drain_) drain_ = Drain{};
  drain_->flushes.emplace(later(scope_.now, flush.timeout), std::move(flush.answer));
}

void Ledger::on(event::Adopt& adopt) {
  shared_.adopt(adopt.trigger, adopt.stream.get());
  inputs_.hold_outside(adopt.trigger, adopt.hold);
  shared_.close_deleted();
}

void Ledger::on(event::Yield& yield) {
  inputs_.clear(yield.trigger);  // They are parcels, which its next owner gets.
  next_cut_.changes.streams.push_back(shared_.yield(yield.trigger));
  next_cut_.yielded.push_back(yield.trigger);
}

void Ledger::on(event::Deliver& deliver) {
  Crossing crossing{deliver.trigger, scope_.store->take_over(deliver.parcel.object), deliver.id};
  inputs_.push(std::move(crossing), deliver.parcel.request_begun_at, deliver.parcel.rank);
}

void Ledger::on(event::InspectRequest& inspect) {
  const Entry* entry = find(inspect.request);
  if (entry == nullptr) return;
  entry->request.describe(*inspect.answer);
  scope_.firing_order.describe(*scope_.plan, inspect.request, *inspect.answer);
  if (scope_.clerk) scope_.clerk->describe(inspect.request, *inspect.answer);
  scope_.out.orders.emplace_back(std::move(inspect));
}

void Ledger::on(event::InspectApp& inspect) {
  for (const auto& [id, entry] : requests_) entry.request.describe(*inspect.answer);
  shared_.describe(*inspect.answer);
  scope_.firing_order.describe(*inspect.answer);
  if (scope_.clerk) scope_.clerk->describe(*inspect.answer);
  scope_.out.orders.emplace_back(std::move(inspect));
}

ObjectPtr Ledger::find_persisted(std::string_view bucket, const std::string& key) {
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

ParcelId Ledger::make_parcel(const Entry& from, const Crossing& crossing, Time rank) {
  const ParcelId id{scope_.now, last_firing_.origin, ++last_parcel_};
  new_parcels_.emplace_hint(new_parcels_.end(), id,
                            Parcel{scope_.plan->triggers[crossing.trigger].name, crossing.object,
                                   from.sender.position, rank});
  return id;
}

std::vector<event::Hold> Ledger::holds_for_others() const {
  std::vector<event::Hold> holds;
  for (const TriggerIndex trigger : inputs_.ordered()) {
    const Time from = shared_.has(trigger) ? never : inputs_.hold_for_others(trigger);
    if (from != never) holds.push_back({trigger, from});
  }
  return holds;
}

void Ledger::end_on_server(Entry& entry, Outcome outcome) {
  Request& request = entry.request;
  const bool has_effects = request.has_unsaved_effect();
  const bool succeeded = outcome.state == Outcome::State::succeeded;
  if (entry.is_new) {
    auto first = entry.last ? entry.last : take_checkpoint(entry);
    if (!first) first = std::make_shared<const Checkpoint>(Checkpoint{.request = entry.id});
    next_cut_.changes.fired.push_back({entry.fired_by, first});
    entry.last = first->calls.empty() && !first->late ? nullptr : first;
  } else if (has_effects && !succeeded) {
    entry.last = take_checkpoint(entry);
  }
  Ended ended{std::move(outcome), succeeded ? nullptr : std::move(entry.last), request.put_keys()};
  if (has_effects || entry.is_new || entry.is_storing || has_shown_next_ || has_shown_storing_) {
    next_cut_.changes.ended.push_back(std::move(ended));
  } else {
    scope_.out.news.emplace_back(std::move(ended));
  }
}

CheckpointPtr Ledger::take_checkpoint(Entry& entry) {
  std::optional<Checkpoint> made = entry.request.take_checkpoint();
  if (!made) return nullptr;
  made->timeout = entry.request.timeout;
  made->deadline = entry.request.deadline;
  made->begun_at = entry.sender.position;
  return std::make_shared<const Checkpoint>(std::move(*made));
}

bool Ledger::has_unsaved() const {
  const Changes& changes = next_cut_.changes;
  return !unsaved_.empty() || !changes.ended.empty() || !changes.streams.empty() ||
         !changes.delivered_parcels.empty() || !next_cut_.puts.empty() || !new_parcels_.empty() ||
         !scope_.persisted.empty() || shared_.has_changed() || owes_cut_ ||
         holds_for_others() != told_holds_ || (scope_.clerk && scope_.clerk->has_unsaved());
}

bool Ledger::is_resting(const Entry& entry) const {
  return entry.rests_until > scope_.now && entry.request.is_working();
}

Time Ledger::put_off_cut_until() const {
  if (!next_cut_.changes.ended.empty() || !next_cut_.puts.empty() || !next_cut_.yielded.empty()) {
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

void Ledger::add_to_cut(Entry& entry) {
  if (is_resting(entry) && !entry.request.is_tied_to_cut()) return unsaved_.push_back(entry.id);
  entry.is_listed = false;
  CheckpointPtr checkpoint = take_checkpoint(entry);
  if (!checkpoint) return end(entry, Outcome::State::failed, entry.request.error());
  entry.last = checkpoint;
  entry.rests_until = scope_.now + rest_after(*checkpoint);
  entry.is_storing = true;
  storing_.push_back(entry.id);
  if (std::exchange(entry.is_new, false)) {
    next_cut_.changes.fired.push_back({std::move(entry.fired_by), std::move(checkpoint)});
  } else {
    next_cut_.changes.checkpoints.push_back(std::move(checkpoint));
  }
}

void Ledger::cut() {
  note_backlog();
  if (scope_.clerk) {
    scope_.clerk->step();
    if (!scope_.is_server) persist_edits();
  }
  if (!scope_.is_server || is_storing_ || !has_unsaved()) return;
  cut_at_ = put_off_cut_until();
  if (cut_at_ != never) return;
  for (const RequestId id : std::exchange(unsaved_, {})) {
    if (Entry* entry = find(id); entry != nullptr && entry->is_listed) add_to_cut(*entry);
  }
  Changes& changes = next_cut_.changes;
  has_shown_storing_ = std::exchange(has_shown_next_, false);
  storing_persisted_ = std::exchange(scope_.persisted, {});
  for (const auto& [place, object] : storing_persisted_) {
    changes.persisted.push_back({scope_.plan->buckets[place.first].name, object});
  }
  shared_.take_changes(changes);
  changes.waiting_objects = inputs_.size();
  next_cut_.holds = told_holds_ = holds_for_others();
  next_cut_.resumes = resume_count_;
  owes_cut_ = false;
  if (scope_.clerk) changes.edits = scope_.clerk->take_edits(next_cut_.puts);
  for (auto& parcel : std::exchange(new_parcels_, {})) changes.new_parcels.emplace_back(parcel);
  busy_with_.reset();
  is_storing_ = true;
  scope_.out.news.emplace_back(std::make_shared<news::Cut>(std::exchange(next_cut_, {})));
}

void Ledger::on(event::Stored& /*stored*/) {
  is_storing_ = has_shown_storing_ = false;
  storing_persisted_.clear();
  if (scope_.clerk) scope_.clerk->on_stored();
  for (const RequestId id : std::exchange(storing_, {})) {
    Entry* entry = find(id);
    if (entry == nullptr) continue;
    entry->is_storing = false;
    entry->request.on_stored();
  }
}

}  // namespace sakia::impl
