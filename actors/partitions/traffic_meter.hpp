// Finds the apps that are worth following. No clock or I/O.
#pragma once

#include <sakia/time.hpp>

#include <chrono>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {

/// An app is **busy** once `rate` of its calls have come within one second. With a rate of 0, none
/// is. Thread-safe, since all shards count together.
class TrafficMeter {
 public:
  explicit TrafficMeter(std::uint64_t rate) : rate_{rate} {}

  /// Returns true for the call that makes the app busy, and so at most once a second.
  bool count(const std::string& app, Duration now) {
    const std::lock_guard lock{mutex_};
    if (now >= second_end_) {
      counts_.clear();
      second_end_ = now + std::chrono::seconds{1};
    }
    if (++counts_[app] != rate_) return false;
    busy_.insert(app);
    return true;
  }
  /// For an app that another node's gateway has found busy.
  void mark_busy(const std::string& app) {
    const std::lock_guard lock{mutex_};
    if (rate_ > 0) busy_.insert(app);
  }
  /// Those that have been busy since the last call.
  std::set<std::string> take_busy() {
    const std::lock_guard lock{mutex_};
    return std::exchange(busy_, {});
  }

 private:
  const std::uint64_t rate_;
  std::mutex mutex_;
  Duration second_end_ = Duration::min();
  std::map<std::string, std::uint64_t> counts_;
  std::set<std::string> busy_;
};

}  // namespace sakia::impl
