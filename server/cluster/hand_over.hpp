#pragma once

#include <sakia/time.hpp>

#include <chrono>
#include <cstdint>
#include <optional>

namespace sakia::impl {

/// Finds the moment at which an app can go to another node with no call failing. New calls are
/// held back at their gateways while the running ones end, but never for long unless it is urgent.
class HandOver {
 public:
  static constexpr Duration longest_pause = std::chrono::seconds{2};
  /// After a pause that was in vain.
  static constexpr Duration rest = std::chrono::seconds{4};
  /// Durable requests go on elsewhere, but short ones need not start over.
  static constexpr Duration time_for_requests = std::chrono::milliseconds{500};

  enum class Step { serve, pause, release };

  struct Load {
    std::uint64_t calls = 0;  ///< That would fail.
    Duration longest_call{};
    std::uint64_t requests = 0;
  };

  Step next(Duration now, const Load& load, bool is_urgent) {
    if (!paused_at_) {
      const bool is_busy =
          load.longest_call >= longest_pause || (load.calls > 0 && now < rests_until_);
      if (is_busy && !is_urgent) return Step::serve;
      paused_at_ = now;  // A call may have come since `load` was counted.
    } else if (load.calls == 0) {
      if (load.requests == 0 || now >= *paused_at_ + time_for_requests) return Step::release;
    } else if (!is_urgent && now >= *paused_at_ + longest_pause) {
      paused_at_.reset();
      rests_until_ = now + rest;
      return Step::serve;
    }
    return Step::pause;
  }

 private:
  std::optional<Duration> paused_at_;
  Duration rests_until_ = Duration::min();
};

}  // namespace sakia::impl
