#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <random>

namespace sakia::impl::placement {

/// The standard's distributions differ between libraries; a seed must give the same run on all.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_{seed} {}

  std::size_t below(std::size_t count) { return engine_() % count; }
  double fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  double exponential(double rate) { return -std::log1p(-fraction()) / rate; }
  template <class List>
  auto one_of(const List& list) {
    return list[below(list.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace sakia::impl::placement
