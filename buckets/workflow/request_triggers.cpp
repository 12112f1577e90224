#include "buckets/workflow/request_triggers.hpp"

#include "buckets/workflow/closing.hpp"
#include "core/limits.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace sakia::impl {
namespace {

using Scope = TriggerType::Scope;

class ActorProxy final : public Trigger {
 public:
  void on_object(const ObjectRef& /*object*/, TriggerContext& ctx) override { wait_anew(ctx); }
  void on_timer(TriggerContext& /*ctx*/) override {
    throw Error{"its bucket actor neither fired nor dropped an object of this request for " +
                format_duration(limits::actor_hold_time)};
  }
  static void wait_anew(TriggerContext& ctx) { ctx.set_timer(ctx.now() + limits::actor_hold_time); }
};

bool is_open(const TriggerHost& host) { return host.held_count() > 0 && !host.is_closed(); }

}  // namespace

TriggerHost& RequestTriggers::host(TriggerIndex trigger) {
  if (const auto& shared = scope_.stateless[trigger]) return *shared;
  if (const auto found = hosts_.find(trigger); found != hosts_.end()) return found->second;
  const TriggerType& type = plan().triggers[trigger].type;
  const bool is_actor = type.scope == Scope::actor;
  auto made = is_actor ? std::make_unique<ActorProxy>() : type.make();
  auto& host = hosts_.try_emplace(trigger, trigger, std::move(made), scope_.effects).first->second;
  if (type.hears_close || is_actor) closable_.push_back(&host);
  return host;
}

const TriggerHost* RequestTriggers::find(TriggerIndex trigger) const {
  const auto found = hosts_.find(trigger);
  return found == hosts_.end() ? nullptr : &found->second;
}

Time RequestTriggers::next_timer() const {
  Time next = never;
  for (const auto& [trigger, time] : timers_) next = std::min(next, time);
  return next;
}

std::vector<TriggerIndex> RequestTriggers::take_due() {
  std::erase_if(timers_, [&](const auto& timer) {
    return timer.second <= scope_.now && scope_.is_deleted(timer.first);
  });
  std::vector<TriggerIndex> due;
  for (const auto& [trigger, time] : timers_) {
    if (time <= scope_.now) due.push_back(trigger);
  }
  return due;
}

void RequestTriggers::find_finished_buckets() {
  const auto has_finished = [&](TriggerIndex trigger) {
    const TriggerHost* found = find(trigger);
    return found != nullptr && found->has_finished();
  };
  finished_buckets_.clear();
  for (const auto& [trigger, host] : hosts_) {
    const BucketIndex bucket = plan().triggers[trigger].bucket;
    if (host.has_finished() && std::ranges::all_of(plan().buckets[bucket].triggers, has_finished)) {
      finished_buckets_.push_back(bucket);
    }
  }
}

bool RequestTriggers::is_needless(FunctionIndex function) const {
  if (finished_buckets_.empty()) return false;
  const auto& sends = plan().functions[function].sends;
  return !sends.empty() && std::ranges::all_of(sends, [&](BucketIndex bucket) {
    // What a finished trigger has fired must run, even if it only sends back to that trigger.
    return std::ranges::count(finished_buckets_, bucket) > 0 &&
           std::ranges::none_of(plan().buckets[bucket].triggers,
                                [&](TriggerIndex t) { return plan().triggers[t].run == function; });
  });
}

std::vector<TriggerIndex> RequestTriggers::choose_to_close(
    const RequestInvocations::Counts& unfinished, const PendingObjects& pending) const {
  // Usually work is still on its way to each, and this check is all that is needed.
  const bool any_unreached = std::ranges::any_of(closable_, [&](const TriggerHost* host) {
    const BucketIndex bucket = plan().triggers[host->index()].bucket;
    return is_open(*host) && std::ranges::none_of(unfinished, [&](const auto& count) {
             return plan().functions[count.first].reaches[bucket];
           });
  });
  if (!any_unreached) return {};

  std::vector<FunctionIndex> coming;
  for (const auto& [function, count] : unfinished) coming.push_back(function);
  const std::vector<BucketIndex> pending_buckets = pending.buckets();
  for (const BucketIndex bucket : pending_buckets) {
    for (const TriggerIndex index : plan().buckets[bucket].triggers) {
      const TriggerPlan& trigger = plan().triggers[index];
      if (trigger.type.scope != Scope::app) coming.push_back(trigger.run);
    }
  }
  std::vector<Waiter> waiters;
  for (const auto& [trigger, host] : hosts_) {
    if (!is_waiting(host)) continue;
    Waiter& waiter = waiters.emplace_back(Waiter{trigger, {}, host.timer() != never});
    if (is_open(host) && std::ranges::count(closable_, &host) > 0 &&
        std::ranges::count(pending_buckets, plan().triggers[trigger].bucket) == 0) {
      waiter.oldest = host.oldest();
    }
  }
  return choose_closing(plan(), &FunctionPlan::reaches, coming, waiters);
}

std::vector<TriggerIndex> RequestTriggers::waiting() const {
  std::vector<TriggerIndex> all;
  for (const auto& [trigger, host] : hosts_) {
    if (is_waiting(host)) all.push_back(trigger);
  }
  return all;
}

bool RequestTriggers::can_still_fire() const {
  return std::ranges::any_of(hosts_, [&](const auto& entry) {
    const TriggerHost& host = entry.second;
    if (!is_waiting(host)) return false;
    return host.timer() != never ||
           (scope_.is_server && scope_.is_fed_from_outside[plan().triggers[host.index()].bucket]);
  });
}

ObjectPtr RequestTriggers::take_from_proxy(TriggerHost& proxy, ObjectId object) const {
  ObjectPtr taken = proxy.take(object);
  proxy.tell(scope_.now, [&](Trigger&, TriggerContext& ctx) {
    if (proxy.held_count() == 0) {
      ctx.set_timer(std::nullopt);
    } else if (taken) {
      ActorProxy::wait_anew(ctx);
    }
  });
  return taken;
}

std::uint64_t RequestTriggers::count_held_for(BucketIndex bucket) const {
  std::uint64_t count = 0;
  for (const TriggerHost* host : closable_) {
    const TriggerPlan& trigger = plan().triggers[host->index()];
    if (trigger.type.scope == Scope::actor && plan().functions[trigger.run].reaches[bucket]) {
      count += host->held_count();
    }
  }
  return count;
}

void RequestTriggers::close_actors(RequestId request) {
  for (const TriggerHost* host : closable_) {
    if (plan().triggers[host->index()].type.scope == Scope::actor && is_open(*host)) {
      scope_.out.handoffs.push_back({host->index(), request, nullptr});
    }
  }
}

void RequestTriggers::save(Checkpoint& checkpoint) const {
  for (const auto& [trigger, host] : hosts_) {
    try {
      checkpoint.triggers.push_back(host.image(plan().triggers[trigger], scope_.last_object));
    } catch (...) {
      fail_to_save(trigger);
    }
  }
}

void RequestTriggers::save_changes(Checkpoint& delta) {
  for (const TriggerIndex trigger : std::exchange(changes_->triggers, {})) {
    TriggerChanges taken;
    try {
      std::tie(delta.triggers.emplace_back(), taken) = hosts_.at(trigger).take_changes(
          plan().triggers[trigger], scope_.last_object, scope_.checkpoint_policy);
    } catch (...) {
      fail_to_save(trigger);
    }
    changes_->delta.triggers.push_back({taken.keeps_state});
    if (!taken.keeps_state) changes_->released_states += taken.state_size;
    for (ObjectPtr& object : taken.released) {
      changes_->delta.triggers.back().released.push_back(object->ref().id);
      changes_->released.push_back(std::move(object));
    }
  }
}

void RequestTriggers::note_changes_in(RequestChanges& changes, const Checkpoint& since) {
  changes_ = &changes;
  auto image = since.triggers.begin();
  for (auto& [trigger, host] : hosts_) host.note_changes_since(*image++, scope_.checkpoint_policy);
}

void RequestTriggers::fail_to_save(TriggerIndex trigger) const {
  throw Error{describe_trigger(plan(), trigger) + " cannot save its state: " + describe_thrown()};
}

const TriggerHost* RequestTriggers::find_stuck() const {
  // Blame a trigger that lacks objects before one that only waits for that trigger to fire.
  const auto rank = [&](const TriggerHost& host) {
    const TriggerPlan& trigger = plan().triggers[host.index()];
    return std::pair{trigger.type.hears_close && !host.is_closed(),
                     plan().functions[trigger.run].rank};
  };
  const TriggerHost* stuck = nullptr;
  for (const auto& [trigger, host] : hosts_) {
    if (is_waiting(host) && (stuck == nullptr || rank(host) < rank(*stuck))) stuck = &host;
  }
  return stuck;
}

std::string RequestTriggers::describe() const {
  for (const auto& [trigger, host] : hosts_) {
    if (is_waiting(host)) return describe_trigger(plan(), trigger) + " " + host.describe_wait();
  }
  return {};
}

void RequestTriggers::describe(RequestActivity& activity) const {
  for (const auto& [index, host] : hosts_) {
    if (!is_waiting(host)) continue;
    const TriggerPlan& trigger = plan().triggers[index];
    const BucketPlan& bucket = plan().buckets[trigger.bucket];
    activity.waits.push_back(
        {bucket.name, trigger.name, host.describe_wait(), host.held_count(), bucket.is_external});
    if (host.timer() != never) activity.waits.back().until = host.timer();
  }
}

void RequestTriggers::describe(AppActivity& activity) const {
  for (const auto& [trigger, host] : hosts_) activity.triggers[trigger].held += host.held_count();
}

}  // namespace sakia::impl
