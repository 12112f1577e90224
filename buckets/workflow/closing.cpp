#include "buckets/workflow/closing.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace sakia::impl {

std::vector<TriggerIndex> choose_closing(const Plan& plan, Reach reach,
                                         std::span<const FunctionIndex> unfinished,
                                         std::span<const Waiter> waiters) {
  const auto bucket_of = [&](const Waiter& w) { return plan.triggers[w.trigger].bucket; };
  const auto reaches = [&](FunctionIndex function, const Waiter& to) -> bool {
    return (plan.functions[function].*reach)[bucket_of(to)];
  };
  const auto feeds = [&](const Waiter& from, const Waiter& to) {
    const TriggerPlan& trigger = plan.triggers[from.trigger];
    return reaches(trigger.run, to) || trigger.late_bucket == bucket_of(to);
  };
  const auto blocks = [&](const Waiter& other, const Waiter& waiter) {
    // The triggers of one bucket close together.
    if (other.oldest && bucket_of(other) == bucket_of(waiter)) return false;
    if (!feeds(other, waiter)) return false;
    if (!feeds(waiter, other)) return true;
    if (!other.oldest) return other.has_timer;
    return std::tuple{*other.oldest, bucket_of(other)} <
           std::tuple{*waiter.oldest, bucket_of(waiter)};
  };

  std::set<BucketIndex> buckets;
  for (const Waiter& waiter : waiters) {
    if (waiter.oldest &&
        std::none_of(unfinished.begin(), unfinished.end(),
                     [&](FunctionIndex function) { return reaches(function, waiter); }) &&
        std::none_of(waiters.begin(), waiters.end(),
                     [&](const Waiter& other) { return blocks(other, waiter); })) {
      buckets.insert(bucket_of(waiter));
    }
  }
  std::vector<TriggerIndex> closing;
  for (const Waiter& waiter : waiters) {
    if (waiter.oldest && buckets.contains(bucket_of(waiter))) closing.push_back(waiter.trigger);
  }
  return closing;
}

}  // namespace sakia::impl
