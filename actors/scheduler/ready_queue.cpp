#include "actors/scheduler/ready_queue.hpp"

#include "executor/build/javascript_sources.hpp"

#include <boost/container/small_vector.hpp>

#include <algorithm>
#include <limits>

namespace sakia::impl {
namespace {

/// How long a function may be passed over.
constexpr Duration patience = std::chrono::milliseconds{10};

}  // namespace

ReadyQueue::ReadyQueue(const Plan& plan) : lanes_(plan.functions.size()) {
  for (std::size_t i = 0; i < lanes_.size(); ++i) {
    lanes_[i].function = &plan.functions[i];
    lanes_[i].pool = is_in_javascript(plan.functions[i].spec) ? javascript_pool : native_pool;
    lanes_[i].most_occupied =
        plan.functions[i].spec.max_concurrency.value_or(std::numeric_limits<std::uint32_t>::max());
  }
  for (const BucketPlan& bucket : plan.buckets) {
    for (const TriggerIndex index : bucket.triggers) {
      const TriggerPlan& trigger = plan.triggers[index];
      lanes_[trigger.run].fed_by.push_back(trigger.bucket);
    }
  }
}

bool ReadyQueue::Lane::feeds(const Lane& other) const {
  return std::any_of(other.fed_by.begin(), other.fed_by.end(),
                     [&](BucketIndex bucket) { return function->reaches_across[bucket]; });
}

void ReadyQueue::push(Task& task, Place place, Time now) {
  ++pool_sizes_.at(pool_of(task));
  task.is_hedge = !task.executors.empty();
  if (task.suspect_group != 0) {
    List& group = suspects_[task.suspect_group];
    return place == Place::back ? group.push_back(task) : group.push_front(task);
  }
  if (task.is_hedge) return hedges_.push_back(task);
  Lane& lane = lanes_[task.invocation->function];
  if (lane.tasks.empty()) {
    lane.waiting_since = now;
    in_use_.insert(lane);
    by_wait_.push_back(lane);
  }
  lane.tasks.insert(place == Place::back ? lane.tasks.end() : lane.tasks.begin(), task);
}

void ReadyQueue::remove(Task& task) {
  if (!task.is_linked()) return;
  --pool_sizes_.at(pool_of(task));
  if (task.suspect_group != 0) {
    List& group = suspects_.at(task.suspect_group);
    group.erase(List::s_iterator_to(task));
    if (group.empty()) suspects_.erase(task.suspect_group);
    return;
  }
  Lane& lane = lanes_[task.invocation->function];
  (task.is_hedge ? hedges_ : lane.tasks).erase(List::s_iterator_to(task));
  if (task.is_hedge || !lane.tasks.empty()) return;
  in_use_.erase(in_use_.iterator_to(lane));
  by_wait_.erase(by_wait_.iterator_to(lane));
}

Task* ReadyQueue::next(Time now, bool store_is_tight) {
  for (Task& hedge : hedges_) {
    if (!is_full(lanes_[hedge.invocation->function])) return &hedge;
  }
  for (auto group = suspects_.lower_bound(first_open_group_); group != suspects_.end(); ++group) {
    Task& suspect = group->second.front();
    if (!is_full(lanes_[suspect.function()])) return &suspect;
  }
  if (store_is_tight) return next_in_tight_store();
  const auto full = [this](const Lane& lane) { return is_full(lane); };
  const auto first = std::find_if_not(in_use_.begin(), in_use_.end(), full);
  if (first == in_use_.end()) return nullptr;
  Lane& oldest = *std::find_if_not(by_wait_.begin(), by_wait_.end(), full);
  const bool is_passed_over =
      now - oldest.waiting_since > patience && oldest.waiting_since < first->waiting_since;
  return &(is_passed_over ? oldest : *first).tasks.front();
}

void ReadyQueue::close(const Task& task) {
  if (task.suspect_group != 0) {
    first_open_group_ = task.suspect_group + 1;
  } else {
    lanes_[task.function()].closed_in = opening_;
  }
}

std::size_t ReadyQueue::size_of(FunctionIndex function) const {
  std::size_t size = lanes_[function].tasks.size();
  for (const auto& [group, tasks] : suspects_) {
    for (const Task& task : tasks) size += task.function() == function ? 1 : 0;
  }
  return size;
}

Task* ReadyQueue::next_in_tight_store() {
  boost::container::small_vector<const Lane*, 4> full;
  for (Lane& lane : in_use_) {
    if (is_full(lane)) {
      full.push_back(&lane);
    } else if (std::none_of(full.begin(), full.end(), [&](auto* f) { return lane.feeds(*f); })) {
      return &lane.tasks.front();
    }
  }
  return nullptr;
}

const Task* ReadyQueue::longest_waiting(const std::function<bool(const Task&)>& stays) const {
  constexpr std::size_t most_passed = 256;
  const Task* oldest = nullptr;
  for (const Lane& lane : in_use_) {
    std::size_t passed = 0;
    for (const Task& task : lane.tasks) {
      if (!task.may_move() || task.place->first.remote_task != 0) {
        if (++passed < most_passed) continue;
      } else if ((oldest == nullptr || task.queued_at < oldest->queued_at) && !stays(task)) {
        oldest = &task;
      }
      break;
    }
  }
  for (const auto& [group, tasks] : suspects_) {
    const Task& task = tasks.front();
    if (!task.may_move() || task.place->first.remote_task != 0 || stays(task)) continue;
    if (oldest == nullptr || task.queued_at < oldest->queued_at) oldest = &task;
  }
  return oldest;
}

void ReadyQueue::take(Task& task, Time now) {
  remove(task);
  Lane& lane = lanes_[task.invocation->function];
  if (lane.tasks.empty()) return;
  lane.waiting_since = now;
  by_wait_.splice(by_wait_.end(), by_wait_, by_wait_.iterator_to(lane));
}

}  // namespace sakia::impl
