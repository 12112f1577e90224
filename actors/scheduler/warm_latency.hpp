#pragma once

#include <sakia/time.hpp>

#include <algorithm>
#include <chrono>

namespace sakia::impl {

/// How long a function usually takes, and so when an attempt is late: `timeout = "auto"`. It keeps
/// a moving mean and deviation, as TCP does for round trips.
class WarmLatency {
 public:
  /// Below this, lateness says more of the kernel's scheduler than of the attempt.
  static constexpr Duration least_patience = std::chrono::milliseconds{10};
  static constexpr Duration first_patience = std::chrono::seconds{1};

  /// Of an attempt that has won.
  void add(Duration took) {
    // The first may have been cold, so the second starts over.
    if (count_ < 2) {
      mean_ = count_++ == 0 ? took : std::min(mean_, took);
      deviation_ = mean_ / 4;
      return;
    }
    // One slow attempt moves it little, and a lasting change soon.
    took = std::min(took, patience());
    deviation_ += (std::chrono::abs(took - mean_) - deviation_) / 8;
    mean_ += (took - mean_) / 8;
  }

  [[nodiscard]] Duration patience() const {
    return count_ == 0 ? first_patience : std::max(2 * mean_ + 4 * deviation_, least_patience);
  }

 private:
  int count_ = 0;
  Duration mean_{};
  Duration deviation_{};
};

}  // namespace sakia::impl
