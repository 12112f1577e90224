#pragma once

#include "core/clock.hpp"

#include <map>
#include <set>
#include <utility>
#include <vector>

namespace sakia::impl {

/// At most one time for each key. Only the keys whose time has come are ever visited.
template <class Key>
class TimerQueue {
 public:
  /// `never` removes the key.
  void set(Key key, Time time) {
    const Time former = time_of(key);
    if (former == time) return;
    queue_.erase({former, key});
    if (time == never) return void(times_.erase(key));
    times_[key] = time;
    queue_.emplace(time, key);
  }

  /// Removes the keys whose time has come, and gives them.
  std::vector<Key> take_due(Time now) {
    std::vector<Key> due;
    while (next() <= now) set(due.emplace_back(queue_.begin()->second), never);
    return due;
  }

  [[nodiscard]] Time time_of(Key key) const {
    const auto found = times_.find(key);
    return found == times_.end() ? never : found->second;
  }
  [[nodiscard]] Time next() const { return queue_.empty() ? never : queue_.begin()->first; }

 private:
  std::map<Key, Time> times_;
  std::set<std::pair<Time, Key>> queue_;
};

}  // namespace sakia::impl
