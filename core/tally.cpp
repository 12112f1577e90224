#include "core/tally.hpp"

#include <cmath>

namespace sakia::impl {
namespace {

/// Standard deviations on each side. It is this wide because every failure is another look.
constexpr double deviations = 3;

double wilson_bound(const Tally& tally, double side) {
  const auto calls = static_cast<double>(tally.calls);
  const auto failures = static_cast<double>(tally.failures);
  constexpr double square = deviations * deviations;
  const double variance = tally.calls == 0 ? 0 : failures * (calls - failures) / calls;
  const double spread = deviations * std::sqrt(variance + square / 4);
  return (failures + square / 2 + side * spread) / (calls + square);
}

}  // namespace

bool Tally::count(bool has_failed) {
  ++calls;
  if (has_failed) ++failures;
  if (calls < memory) return false;
  halve();
  return true;
}

void Tally::halve() {
  calls /= 2;
  failures /= 2;
}

double Tally::least_rate() const { return wilson_bound(*this, -1); }

double Tally::most_rate() const { return wilson_bound(*this, 1); }

}  // namespace sakia::impl
