#pragma once

#include "buckets/request_scope.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace sakia::impl {

/// Holds an object back until all older requests have ended, so that running requests side by side
/// does not make events late. No object waits longer than `limits::reorder_time`.
/// Requests are known by when they began.
class ReorderBuffer {
 public:
  void begin(Time request) { running_.insert(running_.end(), request); }
  void end(Time request) { running_.erase(request); }

  /// Every object waits until then, for older requests that it cannot know of: those that are yet
  /// to be resumed, and those of other versions.
  void hold_all(Time until) { held_until_ = until; }
  /// Returns whether it was holding.
  bool stop_holding() { return std::exchange(held_until_, never) != never; }

  /// Whether an object of `request` must be `push`ed.
  [[nodiscard]] bool must_wait(Time request) const {
    return held_until_ != never || !is_free(request);
  }

  void push(Time request, Crossing crossing, Time now) {
    waiting_.emplace(request, std::move(crossing));
    if (arrivals_.empty() || arrivals_.back().second < request)
      arrivals_.emplace_back(now, request);
  }

  /// The next object that need wait no longer.
  std::optional<Crossing> pop(Time now) {
    if (held_until_ != never && now < held_until_) return std::nullopt;
    held_until_ = never;
    while (!arrivals_.empty() && (is_free(arrivals_.front().second) || next_timer() <= now)) {
      running_.erase(running_.begin(), running_.lower_bound(arrivals_.front().second));
      arrivals_.pop_front();
    }
    if (waiting_.empty() || !is_free(waiting_.begin()->first)) return std::nullopt;
    return std::move(waiting_.extract(waiting_.begin()).mapped());
  }

  /// Forgets the objects for that trigger.
  void drop(TriggerIndex trigger) {
    std::erase_if(waiting_, [&](const auto& entry) { return entry.second.trigger == trigger; });
  }

  [[nodiscard]] Time next_timer() const {
    if (held_until_ != never) return held_until_;
    return arrivals_.empty() ? never : arrivals_.front().first + limits::reorder_time;
  }

 private:
  [[nodiscard]] bool is_free(Time request) const {
    return running_.empty() || request <= *running_.begin();
  }

  std::set<Time> running_;
  std::multimap<Time, Crossing> waiting_;
  std::deque<std::pair<Time, Time>> arrivals_;  ///< Rising in time and in request.
  Time held_until_ = never;
};

}  // namespace sakia::impl
