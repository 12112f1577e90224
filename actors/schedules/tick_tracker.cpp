#include "actors/schedules/tick_tracker.hpp"

#include "actors/schedules/timetable.hpp"
#include "core/schedules.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// A running server makes up for each tick that is no later than this. Past it, it was frozen or
/// could not store, and the ticks become one.
constexpr Duration longest_catch_up = std::chrono::seconds{5};
constexpr Duration pause_after_refusal = std::chrono::milliseconds{100};
/// A position so far ahead is from a wrong system clock, and would stop its schedule until then.
constexpr Duration longest_step_back = std::chrono::hours{24};

}  // namespace

TickTracker::TickTracker(const std::map<std::string, Time>& positions) {
  for (const auto& [key, position] : positions) tracks_[key] = {nullptr, position, true};
}

void TickTracker::set_schedules(const std::vector<TimetablePtr>& schedules, Time deployed_at,
                                Time now) {
  const bool is_first = !std::exchange(has_schedules_set_, true);
  std::map<std::string, TimetablePtr> wanted;
  for (const TimetablePtr& schedule : schedules) wanted[schedule_key(schedule->spec())] = schedule;
  for (auto& [key, track] : tracks_) {
    if (!wanted.contains(key)) track.timetable.reset();
  }
  for (auto& [key, schedule] : wanted) {
    const auto [found, is_new] = tracks_.try_emplace(key);
    Track& track = found->second;
    if (is_new || (!is_first && !track.timetable)) {
      track.position = std::max(track.position, is_first ? std::min(deployed_at, now) : now);
      track.is_stored = false;
    }
    track.timetable = std::move(schedule);
  }
}

void TickTracker::set_paused(bool is_paused) {
  is_paused_ = is_paused;
  for (auto& [key, track] : tracks_) track.was_stopped = track.was_stopped || is_paused;
}

std::vector<TickTracker::Write> TickTracker::take_due(Time now) {
  std::vector<Write> writes;
  for (auto& [key, track] : tracks_) {
    if (track.is_writing || (track.retry_at > now && track.retry_at <= now + pause_after_refusal)) {
      continue;
    }
    track.retry_at = {};
    auto write = write_for(key, track, now);
    track.is_writing = write.has_value();
    if (write) writes.push_back(std::move(*write));
  }
  return writes;
}

std::optional<TickTracker::Write> TickTracker::write_for(const std::string& key, Track& track,
                                                         Time now) const {
  if (!track.timetable) return Write{key, std::nullopt};
  if (track.position > now + longest_step_back) {
    track.position = now;
    track.is_stored = false;
  }
  if (!is_paused_) {
    const Time tick = track.timetable->next(track.position);
    if (tick <= now) {
      const bool were_missed = track.was_stopped || now - tick > longest_catch_up;
      return Write{key, were_missed ? track.timetable->last(tick, now) : tick, track.timetable};
    }
    track.was_stopped = false;
  }
  return track.is_stored ? std::nullopt : std::optional{Write{key, track.position}};
}

void TickTracker::on_stored(const Write& write) {
  Track& track = tracks_.at(write.key);
  if (!write.position && !track.timetable) return void(tracks_.erase(write.key));
  track.is_writing = false;
  // The schedule may have been removed and added again meanwhile.
  track.position = std::max(track.position, write.position.value_or(track.position));
  track.is_stored = write.position == track.position;
  if (write.ticking) track.was_stopped = is_paused_;
}

void TickTracker::on_refused(const Write& write, bool is_overloaded, Time now) {
  Track& track = tracks_.at(write.key);
  track.is_writing = false;
  track.was_stopped = track.was_stopped || is_overloaded;
  track.retry_at = now + pause_after_refusal;
}

Time TickTracker::next_timer() const {
  Time next = never;
  for (const auto& [key, track] : tracks_) {
    if (track.is_writing) continue;
    if (!track.timetable || !track.is_stored) {
      next = std::min(next, track.retry_at);
    } else if (!is_paused_) {
      next = std::min(next, std::max(track.retry_at, track.timetable->next(track.position)));
    }
  }
  return next;
}

}  // namespace sakia::impl
