#include "server/error_watch.hpp"

#include "core/text.hpp"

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

std::string share_of(const Tally& tally) {
  return std::to_string(tally.failures) + " of " + std::to_string(tally.calls);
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

Tally& tally_of(Tallies& tallies, std::string_view entry) {
  const auto found = tallies.find(entry);
  return found != tallies.end() ? found->second : tallies[std::string{entry}];
}

ErrorWatch ErrorWatch::beside(Tallies old) {
  for (auto& [entry, tally] : old) tally = {};
  return ErrorWatch{std::move(old), true};
}

void ErrorWatch::count_old(std::string_view entry, bool has_failed) {
  if (!is_beside_) return;
  Tally& tally = tally_of(old_, entry);
  ++tally.calls;
  if (has_failed) ++tally.failures;
}

Tally ErrorWatch::old_tally(std::string_view entry) const {
  if (const auto found = old_.find(entry); found != old_.end()) return found->second;
  Tally all;
  for (const auto& [other, tally] : old_) {
    all.calls += tally.calls;
    all.failures += tally.failures;
  }
  return all;
}

std::optional<std::string> ErrorWatch::count_new(std::string_view entry, bool has_failed) {
  Tally& tally = tally_of(new_, entry);
  if (tally.count(has_failed) && is_beside_) {
    if (const auto same = old_.find(entry); same != old_.end()) same->second.halve();
  }
  if (!has_failed || tally.failures < least_failures) return std::nullopt;
  const Tally old = old_tally(entry);
  if (tally.least_rate() < old.most_rate() + least_rise) return std::nullopt;
  return share_of(tally) + " requests to " + quote(entry) + " failed, against " + share_of(old) +
         " in the version before";
}

}  // namespace sakia::impl
