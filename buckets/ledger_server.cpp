// What a ledger does only on a server: cuts, and the calls of outsiders.
#include "buckets/ledger.hpp"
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
  entry.timeout = from.timeout;
  entry.deadline = from.deadline;
  entry.last = std::move(resume.checkpoint);
  if (from.begun_at != Time{}) entry.begun_at = from.begun_at;
  if (has_ordered_trigger_ && feeds_ordered_trigger(from)) reorder_.begin(entry.begun_at);
  entry.request.restore(from, resume.side_effects_from);
  const RequestId id = entry.id;
  settle(entry);
  if (Entry* left = find(id); left != nullptr && left->deadline <= scope_.now) time_out(*left);
}

bool Ledger::feeds_ordered_trigger(const Checkpoint& checkpoint) const {
  const auto runs_feeder = [&](TriggerIndex index) {
    const TriggerPlan& trigger = scope_.plan->triggers[index];
    return trigger.type.scope != TriggerType::Scope::app && feeds_ordered_trigger_[trigger.run];
  };
  const auto call_feeds = [&](const Checkpoint::Call& call) {
    const auto function = scope_.functions.find(call.function);
    return function && feeds_ordered_trigger_[*function];
  };
  const auto send_feeds = [&](const Checkpoint::Send& send) {
    const auto bucket = scope_.buckets.find(send.bucket);
    return bucket && send.due <= scope_.now &&
           std::ranges::any_of(scope_.plan->buckets[*bucket].triggers, runs_feeder);
  };
  return std::ranges::any_of(checkpoint.calls, call_feeds) ||
         std::ranges::any_of(checkpoint.sends, send_feeds);
}

void Ledger::on(event::Control& control) {
  const Controls& controls = *control.controls;
  scope_.set_switches(controls);
  if (scope_.clerk) scope_.clerk->pause(controls.is_paused);
  const bool all_on = std::ranges::all_of(
      scope_.switches, [](auto state) { return state == RequestScope::Switch::on; });
  scope_.out.orders.emplace_back(order::Restrict{controls.is_paused, !all_on, controls.is_standby});

  std::vector<Entry*> oldest_first;
  for (auto& [id, entry] : requests_) oldest_first.push_back(&entry);
  std::ranges::sort(oldest_first, {}, &Entry::begun_at);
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
  if (adopt.stream && scope_.plan->triggers[adopt.trigger].type.in_request_order) {
    const Time until = scope_.now + limits::reorder_time;
    reorder_.hold_all(until);
    shared_.hold_timer(adopt.trigger, until);
  }
  shared_.close_deleted();
}

void Ledger::on(event::Yield& yield) {
  reorder_.drop(yield.trigger);  // They are parcels, which its next owner gets.
  next_cut_.changes.streams.push_back(shared_.yield(yield.trigger));
  next_cut_.yielded.push_back(yield.trigger);
}

void Ledger::on(event::Deliver& deliver) {
  Crossing crossing{deliver.trigger, scope_.store->take_over(deliver.parcel.object), deliver.id};
  if (scope_.plan->triggers[deliver.trigger].type.in_request_order) {
    reorder_.push(deliver.parcel.request_begun_at, std::move(crossing), scope_.now);
  } else {
    give_parcel(std::move(crossing));
  }
}

void Ledger::on(event::InspectRequest& inspect) {
  const Entry* entry = find(inspect.request);
  if (entry == nullptr) return;
  entry->request.describe(*inspect.answer);
  if (scope_.clerk) scope_.clerk->describe(inspect.request, *inspect.answer);
  scope_.out.orders.emplace_back(std::move(inspect));
}

void Ledger::on(event::InspectApp& inspect) {
  for (const auto& [id, entry] : requests_) entry.request.describe(*inspect.answer);
  shared_.describe(*inspect.answer);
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

ParcelId Ledger::make_parcel(const Entry& from, const Crossing& crossing) {
  const ParcelId id{scope_.now, last_firing_.origin, ++last_parcel_};
  new_parcels_.emplace_hint(
      new_parcels_.end(), id,
      Parcel{scope_.plan->triggers[crossing.trigger].name, crossing.object, from.begun_at});
  return id;
}

void Ledger::end_on_server(Entry& entry, Outcome outcome) {
  Request& request = entry.request;
  const bool has_effects = request.has_unsaved_effect();
  const bool succeeded = outcome.state == Outcome::State::succeeded;
  if (entry.is_new) {
    auto first = take_checkpoint(entry);
    if (!first) first = std::make_shared<const Checkpoint>(Checkpoint{.request = entry.id});
    next_cut_.changes.fired.push_back({entry.fired_by, first});
    entry.last = first->calls.empty() ? nullptr : first;
  } else if (has_effects && !succeeded) {
    entry.last = take_checkpoint(entry);
  }
  Ended ended{std::move(outcome), succeeded ? nullptr : std::move(entry.last)};
  if (has_effects || entry.is_new || entry.is_storing || has_shown_next_ || has_shown_storing_) {
    next_cut_.changes.ended.push_back(std::move(ended));
  } else {
    scope_.out.news.emplace_back(std::move(ended));
  }
}

CheckpointPtr Ledger::take_checkpoint(Entry& entry) {
  std::optional<Checkpoint> made = entry.request.take_checkpoint();
  if (!made) return nullptr;
  made->timeout = entry.timeout;
  made->deadline = entry.deadline;
  made->begun_at = entry.begun_at;
  return std::make_shared<const Checkpoint>(std::move(*made));
}

bool Ledger::has_unsaved() const {
  const Changes& changes = next_cut_.changes;
  return !unsaved_.empty() || !changes.ended.empty() || !changes.streams.empty() ||
         !changes.delivered_parcels.empty() || !next_cut_.puts.empty() || !new_parcels_.empty() ||
         !scope_.persisted.empty() || shared_.has_changed() ||
         (scope_.clerk && scope_.clerk->has_unsaved());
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
  shared_.take_changes(changes.streams);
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
