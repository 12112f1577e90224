#include "actors/apps/rollout.hpp"

#include "actors/apps/refusal.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

using Baseline = decltype(StoredRollout::baseline);

void move_to_end(StoredApp& record, std::uint64_t number) {
  const auto found = std::ranges::find(record.versions, number, &StoredVersion::number);
  if (found != record.versions.end()) std::rotate(found, found + 1, record.versions.end());
}

/// A cross-request trigger goes to the last version that has it.
void put_in_order(StoredApp& record, std::uint64_t current) {
  for (const auto number : {record.rollout.previous, record.rollout.candidate, current}) {
    move_to_end(record, number);
  }
}

/// A version that has had few calls to an entry, and failed none, is taken to be like the one
/// before it.
Baseline baseline_of(Tallies own, const Baseline& before) {
  for (const auto& [entry, earlier] : before) {
    const auto found = own.find(entry);
    if (found == own.end() || found->second.failures > 0) continue;
    if (found->second.calls < std::min(earlier.calls, ErrorWatch::least_failures)) {
      found->second = earlier;
    }
  }
  return {own.begin(), own.end()};
}

}  // namespace

const StoredVersion* Rollout::find(std::uint64_t version) const {
  const auto found = std::ranges::find(record_.versions, version, &StoredVersion::number);
  return found == record_.versions.end() ? nullptr : &*found;
}

std::uint64_t Rollout::pick() {
  if (candidate() == 0) return current();
  // Steps of the golden ratio keep to the share in every stretch of calls, and among every nth.
  turn_ += 0x9e3779b9;
  const std::uint64_t place = (std::uint64_t{turn_} * 100) >> 32;
  return place < record_.rollout.percent ? candidate() : current();
}

StoredApp Rollout::with_version(const StoredVersion& version, RolloutOptions options) const {
  StoredApp record = record_;
  record.versions.push_back(version);
  if (!is_loaded_) options.percent = 100;
  if (!record_.versions.empty()) give_traffic(record, version.number, options, version.deployed_at);
  return record;
}

StoredApp Rollout::with_promotion(const RolloutOptions& options, Time now) const {
  if (candidate() == 0) {
    refuse({Refusal::Kind::conflict,
            "the app " + quote(record_.name) +
                " has no candidate to promote; a deploy with a percentage makes one"});
  }
  StoredApp record = record_;
  give_traffic(record, candidate(), options, now);
  return record;
}

StoredApp Rollout::with_rollback(std::string reason, Time now) const {
  StoredApp record = record_;
  StoredRollout& rollout = record.rollout;
  if (candidate() == 0 && rollout.previous == 0) {
    refuse({Refusal::Kind::conflict, "the app " + quote(record.name) +
                                         " has no version to go back to; deploy the one you want"});
  }
  const StoredVersion& dropped = candidate() != 0 ? *find(candidate()) : record_.versions.back();
  if (candidate() == 0) {
    move_to_end(record, std::exchange(rollout.previous, 0));
    rollout.watched_until.reset();
  }
  rollout.candidate = rollout.percent = 0;
  rollout.last_rollback = {dropped, now, std::move(reason)};
  return record;
}

StoredApp Rollout::without(const std::set<std::uint64_t>& versions) const {
  StoredApp record = record_;
  std::erase_if(record.versions, [&](const auto& one) { return versions.contains(one.number); });
  return record;
}

void Rollout::prune(StoredApp& record, const std::set<std::uint64_t>& loaded,
                    const std::set<std::uint64_t>& waiting) {
  std::erase_if(record.versions, [&](const StoredVersion& one) {
    return !loaded.contains(one.number) && !waiting.contains(one.number);
  });
  for (std::uint64_t* role : {&record.rollout.previous, &record.rollout.candidate}) {
    if (!loaded.contains(*role)) *role = 0;
  }
}

void Rollout::give_traffic(StoredApp& record, std::uint64_t version, const RolloutOptions& options,
                           Time now) const {
  StoredRollout& rollout = record.rollout;
  const std::uint64_t old = record_.versions.back().number;
  rollout.watch_time = options.watch.value_or(rollout.watch_time);
  rollout.last_rollback.reset();
  if (options.percent < 100) {
    rollout.candidate = version;
    rollout.percent = options.percent;
    return put_in_order(record, old);
  }
  rollout.candidate = rollout.percent = 0;
  rollout.previous = old;
  record.controls.deleted_triggers.clear();
  if (is_loaded_) rollout.baseline = baseline_of(tallies_of(old), rollout.baseline);
  rollout.watched_until.reset();
  if (rollout.watch_time > Duration{}) rollout.watched_until = later(now, rollout.watch_time);
  put_in_order(record, version);
}

Tallies Rollout::tallies_of(std::uint64_t version) const {
  const auto found = tallies_.find(version);
  return found == tallies_.end() ? Tallies{} : found->second;
}

void Rollout::add_entry(std::uint64_t version, std::string_view entry) {
  tally_of(tallies_[version], entry);
}

void Rollout::adopt(StoredApp record) {
  const bool has_new_share_only = candidate() != 0 && candidate() == record.rollout.candidate &&
                                  record_.rollout.watch_time == record.rollout.watch_time;
  amend(std::move(record));
  is_loaded_ = true;
  if (!has_new_share_only) reset_watch();
}

void Rollout::amend(StoredApp record) {
  record_ = std::move(record);
  std::erase_if(tallies_, [this](const auto& entry) { return find(entry.first) == nullptr; });
}

void Rollout::unload() {
  is_loaded_ = false;
  watch_.reset();
}

std::optional<std::string> Rollout::count(const End& end, const FailureAttribution& attribution) {
  if (attribution.kind != FailureAttribution::Kind::replay) {
    tally_of(tallies_[end.version], end.entry).count(end.has_failed);
  } else if (!is_loaded_ || end.created_at < find(newest())->deployed_at) {
    return std::nullopt;  // It has outlasted the version that failed, and says nothing of the next.
  }
  const bool is_new = end.version == newest();
  if (!watch_ || (!is_new && end.version != before_newest())) return std::nullopt;
  if (candidate() == 0 && end.ended_at > record_.rollout.watched_until) {
    watch_.reset();
    return std::nullopt;
  }
  auto reason = watch_->count(is_new, end.entry, attribution, end.has_failed);
  if (reason) watch_.reset();
  return reason;
}

void Rollout::count_distant_failures(std::uint64_t version, std::uint64_t failures) {
  if (watch_ && version == newest()) watch_->count_distant_failures(failures);
}

void Rollout::reset_watch() {
  const StoredRollout& rollout = record_.rollout;
  watch_.reset();
  if (rollout.watch_time == Duration{}) return;
  if (candidate() != 0) {
    watch_ = ErrorWatch::beside(tallies_of(current()));
  } else if (previous() != 0 && rollout.watched_until) {
    watch_ = ErrorWatch::after({rollout.baseline.begin(), rollout.baseline.end()});
  }
}

}  // namespace sakia::impl
