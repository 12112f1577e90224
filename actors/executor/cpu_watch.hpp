#pragma once

#include <sakia/time.hpp>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace sakia::impl {

/// Finds an attempt that uses more CPU time than its limit. It samples, and asks the kernel only
/// about an attempt that the previous sample saw too, so short attempts cost nothing.
class CpuWatch {
 public:
  explicit CpuWatch(Duration limit) : limit_{limit} {}

  [[nodiscard]] Duration limit() const { return limit_; }
  /// Between two samples. An attempt may run for three of these beyond its limit.
  [[nodiscard]] Duration interval(bool is_busy) const {
    using namespace std::chrono_literals;
    return std::clamp<Duration>(limit_ / 10, is_busy ? 10ms : 1s, 10s);
  }

  /// `progress` is `ExecutorLink`'s, and `used` gives the executor's CPU time so far. That cannot
  /// be told apart by attempt, so each of its `attempts` adds its limit.
  template <class Used>
  bool is_exceeded(std::uint64_t progress, std::size_t attempts, Used used) {
    if (std::exchange(progress_, progress) != progress) {
      start_.reset();
      return false;
    }
    const Duration now = used();
    if (!start_) start_ = now;
    return (now - *start_) / static_cast<Duration::rep>(std::max<std::size_t>(attempts, 1)) >
           limit_;
  }

 private:
  Duration limit_;
  std::optional<std::uint64_t> progress_;
  std::optional<Duration> start_;
};

}  // namespace sakia::impl
