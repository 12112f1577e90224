#pragma once

#include "core/cron.hpp"
#include "core/spec.hpp"

#include <absl/time/time.h>

#include <optional>
#include <string>

namespace sakia::impl {

/// The times at which one schedule ticks. docs/schedules.md has the rule for daylight saving.
/// Immutable.
class Timetable {
 public:
  /// For a checked spec. It reads the zone's file, and throws `UsageError` if it cannot.
  explicit Timetable(ScheduleSpec spec);

  [[nodiscard]] const ScheduleSpec& spec() const { return spec_; }
  /// The first tick that is later than `after`.
  [[nodiscard]] Time next(Time after) const;
  /// The last tick up to `until`. `first` is one that is no later than that.
  [[nodiscard]] Time last(Time first, Time until) const;

 private:
  [[nodiscard]] Cron::Minute on_the_wall(Time time) const;
  [[nodiscard]] absl::TimeZone::TimeInfo look_up(Cron::Minute minute) const;
  /// For set hours: each match ticks once, wherever the clocks change.
  [[nodiscard]] Time next_by_the_wall(Time after) const;
  /// For all hours: it ticks whenever the clock shows a match.
  [[nodiscard]] Time next_as_time_passes(Time after) const;

  ScheduleSpec spec_;
  std::optional<Cron> cron_;
  absl::TimeZone zone_;
};

/// As a function gets it: RFC 3339 in UTC, with decimals only where it has any.
std::string format_tick(Time tick);

}  // namespace sakia::impl
