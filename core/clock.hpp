#pragma once

#include <sakia/time.hpp>

#include <chrono>

namespace sakia::impl {

/// For a deadline that is not set.
inline constexpr Time never = Time::max();

/// Time since an arbitrary start that all processes of the machine share.
inline Duration uptime() { return std::chrono::steady_clock::now().time_since_epoch(); }

/// Starts from the system's clock, and then never jumps.
class Clock {
 public:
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
