#pragma once

#include <sakia/trigger.hpp>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// An event time as users see it: whole milliseconds since 1970.
inline std::string epoch_milliseconds(Time time) {
  return std::to_string(
      std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count());
}

/// What the runtime asks of a built-in trigger with a watermark, beyond the public interface.
class EventTimeTrigger : public Trigger {
 public:
  /// None before the first event, and after a drain.
  [[nodiscard]] virtual std::optional<Time> watermark() const = 0;

  /// So much of the time since its last event does not count as silence, because the app was
  /// paused, had a backlog or was not running. It may be `Duration::max()`.
  virtual void discount(Duration stalled, TriggerContext& ctx) = 0;

  /// Before an object: the system clock, by which events are stamped, has been set so far ahead of
  /// `TriggerContext::now`.
  virtual void set_clock_lag(Duration lag) = 0;

  /// More windows are due than it fires at once. Its timer is set, for the next of them.
  [[nodiscard]] virtual bool is_catching_up() const = 0;

  /// Whether it can go on from what a trigger with other settings has saved.
  [[nodiscard]] virtual bool can_restore(std::string_view saved) const = 0;
};

}  // namespace sakia::impl
