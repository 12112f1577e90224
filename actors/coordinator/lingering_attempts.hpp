#pragma once

#include "core/clock.hpp"
#include "core/ids.hpp"

#include <deque>
#include <unordered_map>
#include <utility>

namespace sakia::impl {

/// Requests that failed so recently that one of their attempts may still be running. A retry must
/// not start its `side_effects` functions beside that attempt.
class LingeringAttempts {
 public:
  void add(RequestId request, Time now, Duration linger) {
    while (!by_time_.empty() && by_time_.front().first <= now) {
      const auto [time, old] = by_time_.front();
      if (stopped_at_[old] <= time) stopped_at_.erase(old);
      by_time_.pop_front();
    }
    by_time_.emplace_back(stopped_at_[request] = now + linger, request);
  }

  /// When the request's last attempt has surely stopped.
  [[nodiscard]] Time stopped_at(RequestId request) const {
    const auto found = stopped_at_.find(request);
    return found == stopped_at_.end() ? Time{} : found->second;
  }

 private:
  std::unordered_map<RequestId, Time, RequestIdHash> stopped_at_;
  std::deque<std::pair<Time, RequestId>> by_time_;
};

}  // namespace sakia::impl
