#include "actors/apps/error_watch.hpp"

#include "core/text.hpp"

namespace sakia::impl {
namespace {

std::string share_of(const Tally& tally) {
  return std::to_string(tally.failures) + " of " + std::to_string(tally.calls);
}

bool is_surely_worse(const Tally& fresh, const Tally& old) {
  return fresh.failures >= ErrorWatch::least_failures &&
         fresh.least_rate() >= old.most_rate() + ErrorWatch::least_rise;
}

std::string rise_in_words(std::string_view entry, const Tally& fresh, const Tally& old) {
  return share_of(fresh) + " requests to " + quote(entry) + " failed, against " + share_of(old) +
         " in the version before";
}

/// Whether a trial should end with no rollback: the old version fails about as often, or the new
/// one hardly does, or the difference stays too small to be sure of.
bool clears_new_version(const Tally& fresh, const Tally& old) {
  const bool both_fail =
      old.failures > 0 && 2 * old.failures * fresh.calls >= fresh.failures * old.calls;
  const bool hardly_fails = fresh.calls >= ErrorWatch::least_failures &&
                            static_cast<double>(fresh.failures) <
                                ErrorWatch::least_rise * static_cast<double>(fresh.calls);
  return both_fail || hardly_fails || fresh.calls + old.calls >= Tally::memory;
}

}  // namespace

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
  if (!is_surely_worse(tally, old)) return std::nullopt;
  return rise_in_words(entry, tally, old);
}

std::optional<std::string> ErrorWatch::count(bool is_new, std::string_view entry,
                                             const FailureAttribution& attribution,
                                             bool has_failed) {
  using enum FailureAttribution::Kind;
  if (attribution.kind == trial) return count_trial(is_new, attribution, has_failed);
  if (attribution.kind == replay)
    return has_failed ? std::nullopt : count_new(attribution.entry, true);
  if (!is_new) {
    count_old(entry, has_failed);
    return std::nullopt;
  }
  if (attribution.kind == suspicion) count_suspicion(attribution, has_failed);
  const Tally& tally = tally_of(new_, entry);
  const bool counts = !has_failed || attribution.kind == direct ||
                      (attribution.kind == unmatched && tally.calls == tally.failures);
  return counts ? count_new(entry, has_failed) : std::nullopt;
}

bool ErrorWatch::is_on_trial(const std::string& entry, bool is_read) const {
  const auto found = trials_.find({entry, is_read});
  return found != trials_.end() && found->second.is_open;
}

void ErrorWatch::count_suspicion(const FailureAttribution& attribution, bool has_failed) {
  Trial& trial = trials_[{attribution.entry, attribution.is_read}];
  if (trial.is_open) return;  // It began earlier, and no coin picked its version.
  trial.of_new.count(has_failed);
  if (has_failed && is_surely_worse(trial.of_new, old_tally(attribution.entry))) {
    trial = {.is_open = true};
  }
}

std::optional<std::string> ErrorWatch::count_trial(bool is_new,
                                                   const FailureAttribution& attribution,
                                                   bool has_failed) {
  Trial& trial = trials_[{attribution.entry, attribution.is_read}];
  if (!trial.is_open) return std::nullopt;
  (is_new ? trial.of_new : trial.of_old).count(has_failed);
  if (is_surely_worse(trial.of_new, trial.of_old)) {
    return rise_in_words(attribution.entry, trial.of_new, trial.of_old);
  }
  if (clears_new_version(trial.of_new, trial.of_old)) trial = {};
  return std::nullopt;
}

}  // namespace sakia::impl
