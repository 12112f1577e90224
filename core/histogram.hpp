#pragma once

#include "core/clock.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

namespace sakia::impl {

struct Histogram {
  /// In seconds. A bucket counts what is above the bound before its own; the last has no bound.
  static constexpr std::array bounds{0.00001, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005,
                                     0.01,    0.025,  0.05,    0.1,    0.25,  0.5,    1.0,
                                     2.5,     10.0,   60.0,    600.0,  3600.0};

  void add(Duration duration) {
    const double seconds = std::chrono::duration<double>{duration}.count();
    ++buckets[std::ranges::lower_bound(bounds, seconds) - bounds.begin()];
    sum += duration;
  }
  void add(const Histogram& other) {
    for (std::size_t i = 0; i < buckets.size(); ++i) buckets[i] += other.buckets[i];
    sum += other.sum;
  }

  std::array<std::uint64_t, bounds.size() + 1> buckets{};
  Duration sum{};
};

}  // namespace sakia::impl
