#pragma once

#include "core/clock.hpp"

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

class Timetable;
using TimetablePtr = std::shared_ptr<const Timetable>;

/// Decides which ticks of one app's schedules are due. Each schedule has a stored **position**: the
/// time up to which it has ticked. A tick's request is stored in one write with the new position,
/// so no crash loses or repeats it. Times are the system clock's. It has no clock.
class TickTracker {
 public:
  /// Answer each with `on_stored` or `on_refused`.
  struct Write {
    std::string key;               ///< From `schedule_key`.
    std::optional<Time> position;  ///< None erases it.
    TimetablePtr ticking{};        ///< Set if there is a tick at `position`.
  };

  TickTracker() = default;
  /// Takes the stored positions.
  explicit TickTracker(const std::map<std::string, Time>& positions);

  /// Those of the current version. One that it does not know counts from `now`. At the first call
  /// it counts from `deployed_at`, since the server may have died before it stored a position.
  void set_schedules(const std::vector<TimetablePtr>& schedules, Time deployed_at, Time now);
  void set_paused(bool is_paused);

  std::vector<Write> take_due(Time now);
  void on_stored(const Write& write);
  /// Nothing of it is stored. If the app `is_overloaded`, the ticks that gather become one.
  void on_refused(const Write& write, bool is_overloaded, Time now);
  /// When to call `take_due` again.
  [[nodiscard]] Time next_timer() const;

 private:
  struct Track {
    TimetablePtr timetable;  ///< Null if the current version lacks the schedule.
    Time position;
    bool is_stored = false;
    bool is_writing = false;
    bool was_stopped = true;  ///< The ticks that are due were missed while nothing ran.
    Time retry_at{};
  };

  [[nodiscard]] std::optional<Write> write_for(const std::string& key, Track& track,
                                               Time now) const;

  std::map<std::string, Track> tracks_;
  bool has_schedules_set_ = false;
  bool is_paused_ = false;
};

}  // namespace sakia::impl
