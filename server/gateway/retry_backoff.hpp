// When a gateway tries a call again. No clock, thread or socket.
#pragma once

#include <sakia/time.hpp>
#include "net/http/http_call.hpp"

#include <algorithm>
#include <optional>

namespace sakia::impl {

/// What it does to make a call twice.
enum class Repeat {
  is_harmless,
  starts_another,  ///< But it starts only with all of its body.
  may_do_harm,
};

/// Whether a try that has got no answer may have done what a repeat would do again.
inline bool is_in_doubt(Repeat repeat, CallFailure::Sent sent) {
  if (repeat == Repeat::is_harmless || sent == CallFailure::Sent::nothing) return false;
  return repeat == Repeat::may_do_harm || sent == CallFailure::Sent::all;
}

/// Paces the tries of one call.
class RetryBackoff {
 public:
  /// Longer than it takes to miss a node and take its apps over.
  static constexpr Duration limit = std::chrono::seconds{10};

  /// When to try again, after a try from `begun` has failed `now`. None: give up.
  std::optional<Duration> next_try(Duration begun, Duration now) {
    // A call that has long been served meets a new fail-over.
    if (!since_ || now - begun >= limit) {
      since_ = now;
      pause_ = first_pause;
    }
    if (now - *since_ >= limit) return std::nullopt;
    const Duration time = std::min(now + pause_, *since_ + limit);
    pause_ = std::min(2 * pause_, longest_pause);
    return time;
  }

  [[nodiscard]] bool has_begun() const { return since_.has_value(); }

 private:
  static constexpr Duration first_pause = std::chrono::milliseconds{10};
  static constexpr Duration longest_pause = std::chrono::milliseconds{250};

  std::optional<Duration> since_;
  Duration pause_{};
};

}  // namespace sakia::impl
