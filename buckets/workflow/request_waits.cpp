// What a request waits for, and so when its triggers close and when it has ended.
#include "buckets/workflow/closing.hpp"
#include "buckets/workflow/request.hpp"
#include "core/text.hpp"

#include <algorithm>

namespace sakia::impl {

using Scope = TriggerType::Scope;

bool Request::is_waiting(const TriggerHost& host) const {
  return !scope_.is_deleted(host.index()) && host.is_waiting();
}

void Request::drop_unwatched_waits() {
  std::erase_if(awaited_, [&](BucketIndex bucket) {
    return std::ranges::all_of(plan().buckets[bucket].triggers, [&](TriggerIndex trigger) {
      return scope_.is_deleted(trigger) || plan().triggers[trigger].type.scope == Scope::app;
    });
  });
}

std::vector<BucketIndex> Request::pending_buckets() const {
  std::vector<BucketIndex> buckets = awaited_;
  for (const auto& [bucket, count] : delayed_.counts()) buckets.push_back(bucket);
  return buckets;
}

std::uint64_t Request::count_senders(BucketIndex bucket) const {
  std::uint64_t senders = 0;
  for (const auto& [function, count] : unfinished_) {
    if (plan().functions[function].reaches[bucket]) senders += count;
  }
  for (const TriggerHost* host : closable_) {
    const TriggerPlan& trigger = plan().triggers[host->index()];
    if (trigger.type.scope == Scope::actor && plan().functions[trigger.run].reaches[bucket]) {
      senders += host->held_count();
    }
  }
  return senders;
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

  std::vector<FunctionIndex> coming;
  for (const auto& [function, count] : unfinished_) coming.push_back(function);
  const std::vector<BucketIndex> pending = pending_buckets();
  for (const BucketIndex bucket : pending) {
    for (const TriggerIndex index : plan().buckets[bucket].triggers) {
      const TriggerPlan& trigger = plan().triggers[index];
      if (trigger.type.scope != Scope::app) coming.push_back(trigger.run);
    }
  }
  std::vector<Waiter> waiters;
  for (const auto& [trigger, host] : triggers_) {
    if (!is_waiting(host)) continue;
    Waiter& waiter = waiters.emplace_back(Waiter{trigger, {}, host.timer() != never});
    if (is_open(&host) && std::ranges::count(closable_, &host) > 0 &&
        std::ranges::count(pending, plan().triggers[trigger].bucket) == 0) {
      waiter.oldest = host.oldest();
    }
  }
  const auto closing = choose_closing(plan(), &FunctionPlan::reaches, coming, waiters);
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
  if (has_hope()) {
    // A long wait should not start over, with all the work before it, after a restart.
    needs_checkpoint_ = needs_checkpoint_ || has_unsaved_work_;
    return false;
  }
  error_ = describe_dead_end();
  return true;
}

bool Request::has_hope() const {
  if (!delayed_.items().empty() || (scope_.is_server && !awaited_.empty())) return true;
  return std::any_of(triggers_.begin(), triggers_.end(), [&](const auto& entry) {
    const auto& [trigger, host] = entry;
    if (!is_waiting(host)) return false;
    return host.timer() != never ||
           (scope_.is_server && scope_.is_fed_from_outside[plan().triggers[trigger].bucket]);
  });
}

std::string Request::describe_dead_end() const {
  constexpr const char* needs_server = " (only a server takes objects from outside)";
  if (!awaited_.empty()) return describe_activity() + needs_server;

  // Blame a trigger that lacks objects before one that only waits for it to fire.
  const TriggerHost* stuck = nullptr;
  const auto rank = [&](const TriggerHost& host) {
    const TriggerPlan& trigger = plan().triggers[host.index()];
    return std::pair{trigger.type.hears_close && !host.is_closed(),
                     plan().functions[trigger.run].rank};
  };
  for (const auto& [trigger, host] : triggers_) {
    if (is_waiting(host) && (stuck == nullptr || rank(host) < rank(*stuck))) stuck = &host;
  }
  if (stuck == nullptr) return {};
  return describe_trigger(plan(), stuck->index()) + " " + stuck->describe_wait() +
         ", and nothing more can come" +
         (scope_.is_fed_from_outside[plan().triggers[stuck->index()].bucket] ? needs_server : "") +
         (tolerated_error_.empty() ? "" : "; earlier, " + tolerated_error_);
}

std::string Request::describe_activity() const {
  if (!unfinished_.empty()) {
    return "function " + quote(plan().functions[unfinished_.begin()->first].spec.name) +
           " had not finished";
  }
  if (!awaited_.empty()) {
    return "the external bucket " + quote(plan().buckets[awaited_.front()].name) +
           " waits for an object";
  }
  if (!delayed_.items().empty()) {
    return "a delayed object had not reached the bucket " +
           quote(plan().buckets[delayed_.items().begin()->second.bucket].name);
  }
  for (const auto& [trigger, host] : triggers_) {
    if (is_waiting(host)) return describe_trigger(plan(), trigger) + " " + host.describe_wait();
  }
  return "its objects were being persisted";
}

void Request::describe(RequestActivity& activity) const {
  using State = RequestActivity::Invocation::State;
  constexpr std::size_t most = RequestActivity::most_listed;
  activity.unfinished = calls_.size();
  for (const auto& [serial, call] : calls_) {
    // Half the list is left to the scheduler.
    if (activity.invocations.size() == most / 2) break;
    if (call.gate == Call::Gate::none) continue;
    activity.invocations.push_back(
        {plan().functions[call.invocation->function].spec.name, serial,
         call.gate == Call::Gate::paused_trigger ? State::paused : State::storing});
  }

  auto& waits = activity.waits;
  for (const BucketIndex bucket : awaited_) {
    waits.push_back({.bucket = plan().buckets[bucket].name,
                     .text = "waits for an object from outside",
                     .is_external = true});
  }
  for (const auto& [index, host] : triggers_) {
    if (!is_waiting(host)) continue;
    const TriggerPlan& trigger = plan().triggers[index];
    waits.push_back({plan().buckets[trigger.bucket].name, trigger.name, host.describe_wait(),
                     host.held_count(), plan().buckets[trigger.bucket].is_external});
    if (host.timer() != never) waits.back().until = host.timer();
  }
  for (const auto& [due, item] : delayed_.items()) {
    if (waits.size() >= most) break;
    waits.push_back({.bucket = plan().buckets[item.bucket].name,
                     .text = "waits for the delayed object " + quote(item.object->ref().key),
                     .until = due});
  }
  waits.resize(std::min(waits.size(), most));
}

void Request::describe(AppActivity& activity) const {
  for (const auto& [trigger, host] : triggers_)
    activity.triggers[trigger].held += host.held_count();
  if (std::ranges::count(scope_.switches, RequestScope::Switch::paused) == 0) return;
  for (const auto& [serial, call] : calls_) {
    if (call.gate == Call::Gate::paused_trigger) ++activity.triggers[*call.fired_by].paused_firings;
  }
}

}  // namespace sakia::impl
