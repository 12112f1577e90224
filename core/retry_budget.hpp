#pragma once

#include "core/clock.hpp"

#include <algorithm>

namespace sakia::impl {

/// Keeps retries from multiplying the load on what already fails. Beyond a first burst, those that
/// fail again are at most a fifth of the first tries, and 50 a second. It has no clock.
class RetryBudget {
 public:
  static constexpr int burst = 100;
  /// A retry is worth this much time, in which the budget grows by itself.
  static constexpr Duration price = std::chrono::milliseconds{20};

  void count_first_try() { full_at_ -= price / 5; }
  /// A retry has succeeded, and so costs nothing.
  void refund() { full_at_ -= price; }

  /// When `take` will succeed, unless the calls above bring that forward.
  [[nodiscard]] Time next() const { return full_at_ - (burst - 1) * price; }
  bool take(Time now) {
    if (now < next()) return false;
    full_at_ = std::max(full_at_, now) + price;
    return true;
  }

 private:
  Time full_at_;
};

}  // namespace sakia::impl
