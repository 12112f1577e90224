#include "actors/schedules/timetable.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <absl/time/civil_time.h>

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

using ZoneLookup = absl::TimeZone::TimeInfo;

absl::Time to_abseil(Time time) { return absl::FromUnixNanos(time.time_since_epoch().count()); }
Time from_abseil(absl::Time time) { return Time{Duration{absl::ToUnixNanos(time)}}; }

}  // namespace

Timetable::Timetable(ScheduleSpec spec) : spec_{std::move(spec)} {
  if (!spec_.cron) return;
  cron_.emplace(*spec_.cron);
  if (!absl::LoadTimeZone(spec_.zone, &zone_)) {
    throw UsageError{spec_.origin.at("zone") + "cannot read the time zone " + quote(spec_.zone)};
  }
}

Cron::Minute Timetable::on_the_wall(Time time) const {
  const absl::CivilMinute shown = absl::ToCivilMinute(to_abseil(time), zone_);
  return Cron::Minute{std::chrono::minutes{shown - absl::CivilMinute{1970}}};
}

ZoneLookup Timetable::look_up(Cron::Minute minute) const {
  return zone_.At(absl::CivilMinute{1970} + minute.time_since_epoch().count());
}

Time Timetable::next(Time after) const {
  if (spec_.every) return after - after.time_since_epoch() % *spec_.every + *spec_.every;
  return cron_->has_every_hour() ? next_as_time_passes(after) : next_by_the_wall(after);
}

Time Timetable::next_by_the_wall(Time after) const {
  for (Cron::Minute match = cron_->next(on_the_wall(after));; match = cron_->next(match)) {
    const ZoneLookup found = look_up(match);
    const Time tick = from_abseil(found.kind == ZoneLookup::SKIPPED ? found.trans : found.pre);
    if (tick > after) return tick;
  }
}

Time Timetable::next_as_time_passes(Time after) const {
  const Cron::Minute shown = on_the_wall(after);
  Cron::Minute match = cron_->next(shown);
  while (look_up(match).kind == ZoneLookup::SKIPPED) match = cron_->next(match);
  const ZoneLookup found = look_up(match);
  const Time tick = from_abseil(from_abseil(found.pre) > after ? found.pre : found.post);

  // If the clocks are about to go back, minutes that have passed will come again.
  const ZoneLookup present = look_up(shown);
  if (present.kind != ZoneLookup::REPEATED || from_abseil(present.trans) <= after) return tick;
  const Cron::Minute again = on_the_wall(from_abseil(present.trans));
  const ZoneLookup repeated = look_up(cron_->next(again - std::chrono::minutes{1}));
  return std::min(tick, from_abseil(repeated.post));
}

Time Timetable::last(Time first, Time until) const {
  // By halving, since a server may have been off for millions of ticks.
  for (Time end = until; next(first) <= until;) {
    const Time middle = first + (end - first) / 2;
    const Time tick = next(middle);
    if (tick <= until) {
      first = tick;
    } else {
      end = middle;
    }
  }
  return first;
}

std::string format_tick(Time tick) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E*SZ", to_abseil(tick), absl::UTCTimeZone());
}

}  // namespace sakia::impl
