#pragma once

#include "buckets/work.hpp"

#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Runs the function of a trigger with `fires_in_order` strictly first come, first served. The
/// scheduler gets one invocation of it at a time, so no later one overtakes during a retry.
class FiringOrder {
 public:
  explicit FiringOrder(const Plan& plan) {
    for (const TriggerPlan& trigger : plan.triggers) {
      if (trigger.fires_in_order) lanes_.try_emplace(trigger.run);
    }
  }

  /// Returns false if it must wait, and then keeps it.
  bool admit(order::Run& run) {
    const auto found = lanes_.find(run.invocation->function);
    if (found == lanes_.end()) return true;
    Lane& lane = found->second;
    const InvocationKey key = run.invocation->key();
    if (!lane.running) {
      lane.running = key.request;
      return true;
    }
    lane.order.push_back(key);
    lane.waiting.emplace(key, std::move(run));
    return false;
  }

  /// An invocation of it has finished. Returns the one that is to start now.
  std::optional<order::Run> finish(FunctionIndex function) {
    const auto found = lanes_.find(function);
    if (found == lanes_.end()) return std::nullopt;
    Lane& lane = found->second;
    for (lane.running.reset(); !lane.order.empty();) {
      auto next = lane.waiting.extract(lane.order.front());
      lane.order.pop_front();
      if (!next) continue;
      lane.running = next.key().request;
      return std::move(next.mapped());
    }
    return std::nullopt;
  }

  /// Returns those that are to start now.
  std::vector<order::Run> cancel(const order::Cancel& cancel) {
    std::vector<order::Run> starting;
    for (auto& [function, lane] : lanes_) {
      if (cancel.function.value_or(function) != function) continue;
      lane.waiting.erase(lane.waiting.lower_bound({cancel.request}),
                         lane.waiting.upper_bound({cancel.request, UINT64_MAX}));
      if (lane.running != cancel.request) continue;
      if (auto next = finish(function)) starting.push_back(std::move(*next));
    }
    return starting;
  }

  /// These add the invocations that wait.
  void describe(const Plan& plan, RequestId request, RequestActivity& activity) const {
    for (const auto& [function, lane] : lanes_) {
      for (auto next = lane.waiting.lower_bound({request});
           next != lane.waiting.end() && next->first.request == request &&
           activity.invocations.size() < RequestActivity::most_listed / 2;
           ++next) {
        activity.invocations.push_back({plan.functions[function].spec.name, next->first.serial});
      }
    }
  }
  void describe(AppActivity& activity) const {
    for (const auto& [function, lane] : lanes_) {
      activity.functions[function].queued += lane.waiting.size();
    }
  }

 private:
  struct Lane {
    std::optional<RequestId> running;
    std::deque<InvocationKey> order;  ///< Some have been cancelled.
    std::map<InvocationKey, order::Run> waiting;
  };

  std::map<FunctionIndex, Lane> lanes_;
};

}  // namespace sakia::impl
