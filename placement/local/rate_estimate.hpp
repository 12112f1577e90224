#pragma once

#include <cmath>

namespace sakia::impl::placement {

/// How often something is called. It remembers rare calls for many epochs, since one epoch says
/// little about them, and forgets all before an epoch whose count that past cannot explain.
class RateEstimate {
 public:
  /// After `quiet_s` without a call.
  explicit RateEstimate(double quiet_s = 0) : seconds_{quiet_s} {}

  void count() { ++recent_; }

  /// A second, with `running_s` of this epoch gone.
  [[nodiscard]] double rate(double running_s) const {
    return (calls_ + recent_) / std::fmax(seconds_ + running_s, 1);
  }
  [[nodiscard]] bool is_forgotten() const { return calls_ + recent_ < 0.05; }
  [[nodiscard]] double seconds() const { return seconds_; }

  void end_epoch(double epoch_s) {
    const double expected = seconds_ > 0 ? calls_ / seconds_ * epoch_s : recent_;
    const bool has_changed = std::fabs(recent_ - expected) > 3 + 3 * std::sqrt(expected);
    const double kept = has_changed ? 0 : memory;
    calls_ = kept * calls_ + recent_;
    seconds_ = kept * seconds_ + epoch_s;
    recent_ = 0;
  }

 private:
  static constexpr double memory = 0.95;  ///< Of the past, from one epoch to the next.

  double calls_ = 0;
  double seconds_;
  double recent_ = 0;
};

}  // namespace sakia::impl::placement
