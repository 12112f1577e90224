// A server's time, which goes on through steps of the system clock and through restarts.
#pragma once

#include "core/clock.hpp"

#include <string>
#include <string_view>
#include <tuple>

namespace sakia::impl {

/// The machine's clocks at one moment.
struct ClockReading {
  static ClockReading now();

  std::string boot;  ///< The kernel's ID of this start of the machine.
  Duration uptime{};
  Time system;

  auto fields() { return std::tie(boot, uptime, system); }
};

/// What a server stores of its time.
struct ClockAnchor {
  /// Throws `Error` for what is damaged, or of a later format.
  static ClockAnchor decode(std::string_view bytes);
  [[nodiscard]] std::string encode() const;

  /// The server's time at a later reading. Within one start of the machine, `uptime` tells how long
  /// it was away. Otherwise only the system clock can, and time never goes back.
  [[nodiscard]] Time time_at(const ClockReading& later) const;
  /// Whether `time_at` would be wrong from now on, as after a step of the system clock.
  [[nodiscard]] bool is_outdated_by(const ClockAnchor& later) const;

  ClockReading machine;
  Time time;
  Time skipped_to{};  ///< These two are `ServerClock`'s.
  Duration skipped{};
  std::string node{};  ///< In a cluster, the one that stored it.

  auto fields() { return std::tie(machine, time, skipped_to, skipped, node); }
};

/// Deadlines, delays, timers and retention all go by this clock. After a step of the system clock
/// the two differ, until `catch_up`.
class ServerClock {
 public:
  /// Clocks that are closer than this count as equal.
  static constexpr Duration tolerance = std::chrono::milliseconds{100};

  explicit ServerClock(Clock clock = {}) : clock_{clock} {}
  ServerClock(const ClockAnchor& stored, const ClockReading& now);

  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] Time now() const { return clock_.now(); }
  [[nodiscard]] ClockAnchor anchor(const ClockReading& now) const;

  /// How far the system clock is ahead, or zero within `tolerance`.
  [[nodiscard]] Duration lag(const ClockReading& now) const;
  /// Takes the system's time. Call it only while nothing waits for a time. What has ended expires
  /// no sooner for it.
  void catch_up(const ClockReading& now);

  [[nodiscard]] Time expiry(Time ended_at, Duration retention) const;
  /// What ended before the result has expired at `now`.
  [[nodiscard]] Time cutoff(Time now, Duration retention) const;

 private:
  Clock clock_;
  Time skipped_to_;  ///< Where the last jump forwards ended.
  Duration skipped_{};
};

/// How far the system clock is ahead of a server's, for the times that users are shown. It changes
/// only with a step of the system clock, so that a time is shown the same each time.
class ShownLag {
 public:
  Duration of(const Clock& server);

 private:
  Duration shown_{};
};

}  // namespace sakia::impl
