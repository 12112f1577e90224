#pragma once

#include "buckets/request_scope.hpp"
#include "buckets/trigger_host.hpp"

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
    std::vector<std::pair<BucketIndex, ObjectPtr>> diverted;
    std::vector<std::string> errors;  ///< Failures that belong to no request.
  };

  explicit SharedTriggers(RequestScope& scope);

  [[nodiscard]] bool has(TriggerIndex trigger) const { return hosted_.contains(trigger); }
  /// Returns the error if the trigger refuses the object.
  std::string give(const Crossing& crossing);
  void ring_timers();
  [[nodiscard]] Time next_timer() const;

  [[nodiscard]] bool hold_objects() const;
  /// One step of a drain: closes those furthest upstream. Returns false if only timers can help.
  bool close_next();
  /// Lets go of all that they hold, with an error for each trigger that says `when`.
  void abandon_all(const std::string& when);

  // On a server.

  /// `stream` is null for a new trigger.
  void adopt(TriggerIndex trigger, const Stream* stream);
  /// Its timer rings no sooner, so that it first hears what was under way while it was away.
  void hold_timer(TriggerIndex trigger, Time until) { hosted_.at(trigger).rings_from = until; }
  /// Lets go of a trigger, and returns its image.
  Changes::StreamChange yield(TriggerIndex trigger);
  void close_deleted();
  [[nodiscard]] bool has_changed() const;
  void take_changes(std::vector<Changes::StreamChange>& changes);
  void describe(AppActivity& activity) const;

  Outbox out;

 private:
  struct Hosted {
    [[nodiscard]] Time timer() const { return std::max(host.timer(), rings_from); }

    TriggerHost host;
    Time rings_from = Time::min();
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
  std::string play(TriggerHost& host, const StreamEvent& event);
  /// Returns false if the trigger must hear the stream's objects again.
  bool restore(TriggerHost& host, const Stream& stream);
  TriggerImage take_image(Hosted& hosted);
  void abandon(TriggerIndex trigger, const std::string& when);

  RequestScope& scope_;
  TriggerEffects effects_;
  std::map<TriggerIndex, Hosted> hosted_;
};

}  // namespace sakia::impl
