#pragma once

#include <sakia/error.hpp>
#include "core/units.hpp"
#include "sdk/client/exchange.hpp"

#include <algorithm>
#include <optional>
#include <utility>

namespace sakia::impl::remote {

/// Decides whether a call is tried again, and when. One serves one run of failures.
class ReconnectPolicy {
 public:
  /// What has been seen of the server so far.
  enum class Contact { none, connected, answered };

  explicit ReconnectPolicy(Duration limit) : limit_{limit} {}

  /// The pause before the next try. Throws `Error` to give up. `now` counts from any start.
  Duration after(const TransientFailure& failure, Duration now, Contact contact) {
    if (!since_ || failure.received > furthest_) since_ = now;
    furthest_ = std::max(furthest_, failure.received);
    const Duration waited = now - *since_;
    const bool may_be_starting =
        failure.kind == TransientFailure::Kind::absent && waited < std::min(quiet_time, limit_);
    if (contact == Contact::none && !may_be_starting) {
      throw Error{failure.message +
                  "; start one with \"sakia serve\", or name another in SAKIA_SERVER"};
    }
    hang_ups_ = failure.kind == TransientFailure::Kind::hang_up ? hang_ups_ + 1 : 0;
    if (hang_ups_ >= most_hang_ups && contact != Contact::answered) {
      throw Error{failure.message + "; if it uses TLS, write https://"};
    }
    if (waited >= limit_) {
      throw Error{failure.message + " (tried for " + format_duration(limit_) + ")"};
    }
    pause_ = std::min(2 * pause_, longest_pause);
    return std::min(std::max(pause_, failure.pause), limit_ - waited);
  }

  /// True once, when the run has lasted long enough to tell the user of it.
  bool is_worth_telling(Duration now) {
    return since_ && now - *since_ >= quiet_time && !std::exchange(has_told_, true);
  }

 private:
  /// Also what a server that has never been reached is given to open its port.
  static constexpr Duration quiet_time = std::chrono::seconds{1};
  /// In a row, by something that has never answered.
  static constexpr int most_hang_ups = 4;
  static constexpr Duration longest_pause = std::chrono::milliseconds{500};

  Duration limit_;
  std::optional<Duration> since_;
  Duration pause_ = std::chrono::milliseconds{10};
  std::uint64_t furthest_ = 0;
  int hang_ups_ = 0;
  bool has_told_ = false;
};

}  // namespace sakia::impl::remote
