#include "buckets/workflow/pending_objects.hpp"

#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {

void PendingObjects::delay(Time due, Delayed delayed) {
  add_coming(delayed.bucket);
  const std::pair place{due, ++delay_count_};
  delayed_.emplace(place, std::move(delayed));
  if (changes_ != nullptr) changes_->delayed.insert(place);
}

std::optional<PendingObjects::Delayed> PendingObjects::take_due() {
  if (next_timer() > scope_.now) return std::nullopt;
  auto first = delayed_.extract(delayed_.begin());
  Delayed due = std::move(first.mapped());
  if (changes_ != nullptr && changes_->delayed.erase(first.key()) == 0) {
    ++changes_->delta.arrived_sends;
    changes_->released.push_back(due.object);
  }
  remove_coming(due.bucket);
  return due;
}

void PendingObjects::drop_unwatched() {
  const Plan& plan = *scope_.plan;
  std::erase_if(awaited_, [&](BucketIndex bucket) {
    return std::ranges::all_of(plan.buckets[bucket].triggers, [&](TriggerIndex trigger) {
      return scope_.is_deleted(trigger) ||
             plan.triggers[trigger].type.scope == TriggerType::Scope::app;
    });
  });
}

std::vector<BucketIndex> PendingObjects::buckets() const {
  std::vector<BucketIndex> buckets = awaited_;
  for (const auto& [bucket, count] : coming_) buckets.push_back(bucket);
  return buckets;
}

void PendingObjects::save(Checkpoint& checkpoint) const {
  for (const auto& [place, delayed] : delayed_) {
    checkpoint.sends.push_back({name_of(delayed.bucket), delayed.object, place.first});
  }
  for (const BucketIndex bucket : awaited_) checkpoint.awaited.push_back(name_of(bucket));
}

void PendingObjects::save_changes(Checkpoint& delta) const {
  for (const auto& place : changes_->delayed) {
    const Delayed& delayed = delayed_.at(place);
    delta.sends.push_back({name_of(delayed.bucket), delayed.object, place.first});
  }
  for (const BucketIndex bucket : awaited_) delta.awaited.push_back(name_of(bucket));
}

void PendingObjects::restore(const Checkpoint& checkpoint) {
  for (const Checkpoint::Send& send : checkpoint.sends) {
    delay(send.due, {require_name(scope_.buckets, "bucket", send.bucket), send.object});
  }
  for (const std::string& name : checkpoint.awaited) {
    const auto bucket = scope_.buckets.find(name);
    if (bucket && scope_.plan->buckets[*bucket].is_external) awaited_.push_back(*bucket);
  }
}

std::string PendingObjects::describe() const {
  if (awaits_put())
    return "the external bucket " + quote(name_of(awaited_.front())) + " waits for an object";
  if (delayed_.empty()) return {};
  return "a delayed object had not reached the bucket " +
         quote(name_of(delayed_.begin()->second.bucket));
}

void PendingObjects::describe_awaited(RequestActivity& activity) const {
  for (const BucketIndex bucket : awaited_) {
    activity.waits.push_back({.bucket = name_of(bucket),
                              .text = "waits for an object from outside",
                              .is_external = true});
  }
}

void PendingObjects::describe_delayed(RequestActivity& activity) const {
  for (const auto& [place, delayed] : delayed_) {
    if (activity.waits.size() >= RequestActivity::most_listed) break;
    activity.waits.push_back(
        {.bucket = name_of(delayed.bucket),
         .text = "waits for the delayed object " + quote(delayed.object->ref().key),
         .until = place.first});
  }
}

}  // namespace sakia::impl
