#pragma once

#include "buckets/request_scope.hpp"
#include "core/clock.hpp"
#include "core/limits.hpp"

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>

namespace sakia::impl {

/// Holds an object back until all older requests have ended, so that running requests side by side
/// does not make events late. No object waits longer than `limits::reorder_time`.
/// Requests are known by rising numbers.
class ReorderBuffer {
 public:
  void begin(std::uint64_t request) { running_.insert(running_.end(), request); }
  void end(std::uint64_t request) { running_.erase(request); }

  /// Nothing waits any longer for the requests that run now.
  void release_all() { running_.clear(); }

  /// Whether an object of `request` must be `push`ed.
  [[nodiscard]] bool must_wait(std::uint64_t request) const { return !is_free(request); }

  void push(std::uint64_t request, Crossing crossing, Time now) {
    waiting_.emplace(request, std::move(crossing));
    if (arrivals_.empty() || arrivals_.back().second < request)
      arrivals_.emplace_back(now, request);
  }

  /// The next object that need wait no longer.
  std::optional<Crossing> pop(Time now) {
    while (!arrivals_.empty() && (is_free(arrivals_.front().second) || next_timer() <= now)) {
      running_.erase(running_.begin(), running_.lower_bound(arrivals_.front().second));
      arrivals_.pop_front();
    }
    if (waiting_.empty() || !is_free(waiting_.begin()->first)) return std::nullopt;
    return std::move(waiting_.extract(waiting_.begin()).mapped());
  }

  [[nodiscard]] Time next_timer() const {
    return arrivals_.empty() ? never : arrivals_.front().first + limits::reorder_time;
  }

 private:
  [[nodiscard]] bool is_free(std::uint64_t request) const {
    return running_.empty() || request <= *running_.begin();
  }

  std::set<std::uint64_t> running_;
  std::multimap<std::uint64_t, Crossing> waiting_;
  std::deque<std::pair<Time, std::uint64_t>> arrivals_;  ///< Rising in time and in request.
};

}  // namespace sakia::impl
