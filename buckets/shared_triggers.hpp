#pragma once

#include "buckets/request.hpp"
#include "buckets/trigger_host.hpp"

#include <map>
#include <string>
#include <vector>

namespace sakia::impl {

/// An app's cross-request triggers.
class SharedTriggers {
 public:
  /// What they want done. Their owner empties these.
  struct Outbox {
    std::vector<TriggerEffects::Firing> firings;
    std::vector<std::pair<BucketIndex, ObjectPtr>> diverted;
    std::vector<std::string> errors;  ///< Failures that belong to no request.
  };

  explicit SharedTriggers(RequestScope& scope);

  /// Returns the error if the trigger refuses the object.
  std::string give(const Crossing& crossing);
  void ring_timers();
  [[nodiscard]] Time next_timer() const;

  [[nodiscard]] bool hold_objects() const;
  /// One step of a drain: closes those furthest upstream. Returns false if only timers can help.
  bool close_next();
  /// Lets go of all that they hold, with an error for each trigger that says `when`.
  void abandon_all(const std::string& when);

  Outbox out;

 private:
  /// Runs `event(host)` and passes on what the trigger did. Returns the error if it throws.
  template <class Event>
  std::string with_trigger(TriggerHost& host, Event event);
  void abandon(TriggerIndex trigger, const std::string& when);

  RequestScope& scope_;
  TriggerEffects effects_;
  std::map<TriggerIndex, TriggerHost> hosts_;
};

}  // namespace sakia::impl
