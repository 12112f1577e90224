// What the benchmarks share: timing, and the form of a reported figure.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

namespace bench {

struct Target {
  std::optional<double> at_least{};
  std::optional<double> at_most{};
};

/// Prints a figure, beside its target if it has one. support.py prints the same form.
inline void report(const std::string& name, double value, const char* unit, Target target = {}) {
  const auto judge = [](const char* relation, double bound, bool met) {
    std::printf(" target %s %g: %s", relation, bound, met ? "met" : "MISSED");
  };
  std::printf("%-56s %12.2f %-10s", name.c_str(), value, unit);
  if (target.at_least) judge(">=", *target.at_least, value >= *target.at_least);
  if (target.at_most) judge("<=", *target.at_most, value <= *target.at_most);
  std::printf("\n");
  std::fflush(stdout);
}

/// The wall time of `work()`.
template <class Work>
double seconds(Work&& work) {
  const auto started = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - started}.count();
}

/// The least sample that `fraction` of them do not exceed. There must be one at least.
inline double percentile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  const auto rank = std::ceil(fraction * static_cast<double>(samples.size()));
  return samples.at(std::max<std::size_t>(static_cast<std::size_t>(rank), 1) - 1);
}

template <class Measure>
double median_of(std::size_t runs, Measure&& measure) {
  std::vector<double> samples(runs);
  std::generate(samples.begin(), samples.end(), measure);
  return percentile(samples, 0.5);
}

}  // namespace bench
