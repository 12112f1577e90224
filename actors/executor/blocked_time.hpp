#pragma once

#include "core/clock.hpp"
#include "executor/channel.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace sakia::impl {

/// How long an executor has stood still for the answers to `Context::get` and `Context::load`. Up
/// to a limit, that time counts only against the deadline of the attempt that has asked. It has no
/// clock.
class BlockedTime {
 public:
  /// A deadline that has moved on is looked at again no sooner than this.
  static constexpr Duration least_pause = std::chrono::milliseconds{10};

  /// How far an attempt's deadlines may still move, so that steady look-ups cannot keep it for
  /// ever.
  class Allowance {
   public:
    static constexpr Duration least = std::chrono::seconds{10};

    explicit Allowance(Duration timeout = {}) : left_{std::max(timeout, least)} {}

    /// Returns as much of `wanted` as is left.
    Duration take(Duration wanted) {
      const Duration taken = std::min(wanted, left_);
      left_ -= taken;
      return taken;
    }
    /// For an attempt that is asked to stop, which it cannot do while the executor stands still.
    void top_up() { left_ = std::max(left_, least); }

   private:
    Duration left_;
  };

  void begin(Ticket asker, Time now) {
    asker_ = asker;
    since_ = now;
  }
  /// Returns how long it took.
  Duration end(Time now) {
    const Duration took = std::exchange(asker_, 0) != 0 ? now - since_ : Duration{};
    ended_ += took;
    return took;
  }

  /// 0 while it waits for none.
  [[nodiscard]] Ticket asker() const { return asker_; }
  /// Of the look-ups that have ended.
  [[nodiscard]] Duration ended() const { return ended_; }
  /// The same, and the present one so far, unless it is that attempt's.
  [[nodiscard]] Duration seen_by(Ticket ticket, Time now) const {
    return asker_ == 0 || asker_ == ticket ? ended_ : ended_ + (now - since_);
  }

 private:
  Ticket asker_ = 0;
  Time since_{};
  Duration ended_{};
};

}  // namespace sakia::impl
