#pragma once

#include <sakia/time.hpp>

#include <algorithm>
#include <cstdint>

namespace sakia::impl::postgres {

/// What is known of a batch's cost. A range may hold any number of rows, so ranges count apart.
struct BatchSize {
  std::uint64_t bytes = 0;
  std::uint64_t ranges = 0;
};

/// How many times the usual silence a writer waits. It grows, so that a batch which is slow by
/// nature gets through. The success of a smaller one, such as the journal's probe, proves nothing.
class Slowness {
 public:
  static constexpr int most = 8;
  /// Longer than any pause between two tries of a batch.
  static constexpr Duration memory = std::chrono::minutes{5};

  [[nodiscard]] int factor(Duration now) const { return now < until_ ? factor_ : 1; }

  void on_interrupted(BatchSize size, Duration now) {
    if (now >= until_) *this = {};
    factor_ = std::min(2 * factor_, most);
    slow_ = {std::max(slow_.bytes, size.bytes), std::max(slow_.ranges, size.ranges)};
    until_ = now + memory;
  }

  void on_stored(BatchSize size) {
    if (size.bytes >= slow_.bytes && size.ranges >= slow_.ranges) *this = {};
  }

 private:
  int factor_ = 1;
  BatchSize slow_;
  Duration until_ = Duration::min();
};

}  // namespace sakia::impl::postgres
