#pragma once

#include <sakia/abi.h>
#include <sakia/trigger.hpp>
#include "core/provenance.hpp"

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// An event time as users see it: whole milliseconds since 1970.
inline std::string epoch_milliseconds(Time time) {
  return std::to_string(
      std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count());
}

/// The event time of a window's results, unless they have their own.
inline Time last_moment_before(Time window_end) {
  return std::chrono::floor<std::chrono::milliseconds>(window_end) - std::chrono::milliseconds{1};
}

/// Whether it stands for a call of `Context::advance`.
inline bool is_advance(const ObjectRef& object) {
  return object.size == 0 && object.key == SAKIA_ADVANCE_KEY;
}

/// What leads to an event-time trigger in its app's graph.
struct TriggerWiring {
  std::string name;                     ///< Its own.
  std::vector<std::string> upstream{};  ///< As in `TriggerPlan`, by name.
  std::vector<std::string> sources{};
  bool feeds_itself = false;
  bool hears_calls = false;
};

/// What the runtime asks of a built-in trigger with a watermark, beyond the public interface.
class EventTimeTrigger : public Trigger {
 public:
  /// Before its first new event, and after the log of a restored one. The wiring is part of its
  /// state, since that log must be played as the version that wrote it heard it.
  virtual void connect(const TriggerWiring& wiring) = 0;

  /// None before the first event, and after a drain.
  [[nodiscard]] virtual std::optional<Time> watermark() const = 0;

  /// So much of the time since its last event does not count as silence, because the app was
  /// paused, had a backlog or was not running. It may be `Duration::max()`.
  virtual void discount(Duration stalled, TriggerContext& ctx) = 0;

  /// Before an object or a notice: the system clock, by which events are stamped, has been set so
  /// far ahead of `TriggerContext::now`.
  virtual void set_clock_lag(Duration lag) = 0;
  /// Before an object. It may be null, and must last until `on_object` returns.
  virtual void set_provenance(const Provenance* from) = 0;
  virtual void on_notice(const Provenance& notice, TriggerContext& ctx) = 0;

  /// More windows are due than it fires at once. Its timer is set, for the next of them.
  [[nodiscard]] virtual bool is_catching_up() const = 0;
  /// It feeds itself, and fires no more before the notice `firings_ended`.
  [[nodiscard]] virtual bool awaits_firings() const = 0;
  /// One of those two keeps it from firing all that is due.
  [[nodiscard]] virtual bool is_behind() const = 0;

  /// The end of its first open window.
  [[nodiscard]] virtual std::optional<Time> next_end() const = 0;
  /// No window that it has yet to fire has its `last_moment_before` earlier than this.
  [[nodiscard]] virtual std::optional<Time> fired_until() const = 0;
  /// No window that ends after `time` begins before this. None if it cannot tell.
  [[nodiscard]] virtual std::optional<Time> first_start_after(Time time) const = 0;
  /// The `end` of the last `progress` that it has heard of an upstream trigger.
  [[nodiscard]] virtual std::optional<Time> progress_of(const std::string& upstream) const = 0;

  [[nodiscard]] virtual Duration lateness() const = 0;
  /// The `end` of the last notice `wanted`. None if it has no `idle`, and so needs no such notice.
  [[nodiscard]] virtual std::optional<Time> wanted() const = 0;

  /// How many entries its state has besides those for objects.
  [[nodiscard]] virtual std::size_t extra_entries() const = 0;
  /// How many of those are for sessions that have fired. A drain forgets them.
  [[nodiscard]] virtual std::size_t fired_entries() const = 0;
  /// Whether it can go on from what a trigger with other settings has saved.
  [[nodiscard]] virtual bool can_restore(std::string_view saved) const = 0;
};

}  // namespace sakia::impl
