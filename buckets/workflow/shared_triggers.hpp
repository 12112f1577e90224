#pragma once

#include "buckets/workflow/request_scope.hpp"
#include "buckets/workflow/trigger_host.hpp"
#include "buckets/workflow/trigger_inputs.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

/// An app's cross-request triggers. On a server it has only those that it has adopted, and notes
/// what they hear.
class SharedTriggers {
 public:
  /// What they want done. Their owner empties these.
  struct Outbox {
    std::vector<TriggerEffects::Firing> firings;
    std::vector<std::pair<TriggerIndex, ObjectPtr>> diverted;  ///< For its late bucket.
    std::map<TriggerIndex, Checkpoint::Late> late;  ///< Diverted, with no bucket to go to.
    /// Objects that a trigger has thrown on, with the first error.
    std::map<TriggerIndex, std::pair<std::string, Checkpoint::Late>> refused;
    std::vector<std::string> errors;  ///< Failures that belong to no request.

    [[nodiscard]] bool empty() const {
      return request_count() == 0 && late.empty() && refused.empty() && errors.empty();
    }
    /// The requests that are to run for it.
    [[nodiscard]] std::size_t request_count() const { return firings.size() + diverted.size(); }
  };

  explicit SharedTriggers(RequestScope& scope);

  [[nodiscard]] bool has(TriggerIndex trigger) const { return hosted_.contains(trigger); }
  /// Returns the error if the trigger refuses the object.
  std::string give(const CrossRequestObject& cross_request_object);
  /// The same for an object whose request may have ended. If it is refused, it is kept as a late
  /// one is.
  void give_or_keep(const CrossRequestObject& cross_request_object);
  void ring_timers();
  [[nodiscard]] Time next_timer() const;
  /// Before time moves on: says what their timers must wait for. While the app `is_full`
  /// of firings, all timers do.
  void note_backlog(const TriggerInputs& inputs, bool is_paused, bool is_full);

  [[nodiscard]] std::size_t held_count() const;
  /// One step of a drain: closes those furthest upstream. Returns false if only timers can help.
  bool close_next();
  /// Lets go of all that they hold, with an error for each trigger that says `when`.
  void abandon_all(const std::string& when);

  // On a server.

  /// `stream` is null for a new trigger.
  void adopt(TriggerIndex trigger, const Stream* stream);
  /// Lets go of a trigger, and returns its image.
  Changes::StreamChange yield(TriggerIndex trigger);
  void close_deleted();
  [[nodiscard]] bool has_changed() const;
  void take_changes(Changes& changes);
  void describe(AppActivity& activity) const;

  Outbox out;

 private:
  struct Hosted {
    /// When its timer is to ring.
    [[nodiscard]] Time timer() const;
    /// What has not counted as silence since this was last called.
    Duration take_stalled(Time now);

    TriggerHost host;
    EventTimeTrigger* event_time = host.event_time();
    Time backlog_from = never;  ///< A timer waits for the work that began before it was due.
    Time stalled_since = never;
    Duration stalled{};  ///< Before that.
    std::vector<StreamEvent> unsaved{};
    std::size_t saved_count = 0;  ///< The objects of its last image, and the events since.
    bool needs_image = true;
    bool saves_state = false;  ///< Without that, its log cannot be played again.
  };

  Hosted& start(TriggerIndex trigger);
  /// Tells the trigger, and passes on what it did. Returns the error if it throws.
  std::string tell(Hosted& hosted, StreamEvent event);
  /// The same, for an event that belongs to no request.
  void tell_or_report(Hosted& hosted, StreamEvent event);
  /// Leaves what the trigger did in `effects_`.
  std::string play(Hosted& hosted, const StreamEvent& event);
  static void discount(Hosted& hosted, Duration stalled, Time now);
  void divert(const Hosted& hosted, ObjectPtr object);
  void keep(const Hosted& hosted, Checkpoint::Late& late, ObjectPtr object) const;
  void hear_again(Hosted& hosted, const Stream& stream);
  /// Returns false if the trigger must hear the stream's objects again.
  bool restore(Hosted& hosted, const Stream& stream);
  TriggerImage take_image(Hosted& hosted);
  void abandon(TriggerIndex trigger, const std::string& when);

  RequestScope& scope_;
  TriggerEffects effects_;
  std::map<TriggerIndex, Hosted> hosted_;
  bool is_full_ = false;
};

}  // namespace sakia::impl
