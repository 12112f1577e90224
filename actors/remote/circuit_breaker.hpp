#pragma once

#include "core/clock.hpp"

#include <algorithm>

namespace sakia::impl {

/// A circuit breaker. After some failures in a row it opens, and then lets one probe through at the
/// end of each pause. A probe is never waited for, so one that hangs or is cancelled holds nothing.
class CircuitBreaker {
 public:
  static constexpr int most_failures = 5;
  static constexpr Duration first_pause = std::chrono::seconds{1};
  static constexpr Duration longest_pause = std::chrono::seconds{30};

  [[nodiscard]] bool is_open() const { return failures_ >= most_failures; }
  [[nodiscard]] bool admits(Time now) const { return !is_open() || now >= next_probe_; }

  /// Work has been let through.
  void on_use(Time now) {
    if (!is_open()) return;
    pause_ = std::min(2 * pause_, longest_pause);
    next_probe_ = now + pause_;
  }
  void on_success() { *this = {}; }
  /// Returns true if that has opened it.
  bool on_failure(Time now, int weight = 1) {
    if (is_open() || (failures_ += weight) < most_failures) return false;
    next_probe_ = now + pause_;
    return true;
  }

 private:
  int failures_ = 0;
  Duration pause_ = first_pause;
  Time next_probe_;
};

}  // namespace sakia::impl
