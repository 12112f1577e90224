#pragma once

#include "actors/requests/admission.hpp"
#include "actors/requests/request_starter.hpp"
#include "actors/schedules/tick_tracker.hpp"

#include <string>

namespace sakia::impl {

/// Carries out what each app's `TickTracker` decides: it starts a durable request for each tick.
class ScheduleRunner {
 public:
  ScheduleRunner(const ServiceContext& context, const AppTable& apps, Admission& admission,
                 RequestStarter& starter)
      : context_{context}, apps_{apps}, admission_{admission}, starter_{starter} {}

  /// The app has started here, has another current version, or was paused or resumed.
  void on_change(const std::string& name);

 private:
  using Write = TickTracker::Write;

  /// Begins the writes that are due, and sets a timer for the next.
  void advance(const ServedAppPtr& app);
  void advance_after(const ServedAppPtr& app, Duration delay);
  void start_tick(const ServedAppPtr& app, const Write& write);
  void store_position(const ServedAppPtr& app, const Write& write);
  void settle(const ServedAppPtr& app, const Write& write, const Refusal* refusal);

  const ServiceContext& context_;
  const AppTable& apps_;
  Admission& admission_;
  RequestStarter& starter_;
};

}  // namespace sakia::impl
