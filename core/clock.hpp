#pragma once

#include <sakia/time.hpp>

#include <chrono>
#include <ctime>

namespace sakia::impl {

/// For a deadline that is not set.
inline constexpr Time never = Time::max();

/// Time since the machine started, which all its processes share. Unlike `steady_clock`, it counts
/// the time that the machine was suspended, so a lease never lasts longer for its holder than for
/// the one who granted it.
inline Duration uptime() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds{now.tv_sec} + Duration{now.tv_nsec};
}

/// A clock that never jumps. By default it starts from the system's.
class Clock {
 public:
  Clock() = default;
  /// `boot` is its reading when `uptime` was zero.
  explicit Clock(Time boot) : boot_{boot} {}

  [[nodiscard]] Time at(Duration uptime) const { return boot_ + uptime; }
  [[nodiscard]] Time now() const { return at(uptime()); }

 private:
  Time boot_ = std::chrono::system_clock::now() - uptime();
};

/// `time + duration`, or `never` if that is out of range.
inline Time later(Time time, Duration duration) {
  return time > Time{} && duration > never - time ? never : time + duration;
}

}  // namespace sakia::impl
