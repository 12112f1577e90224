#pragma once

#include "buckets/workflow/shared_trigger.hpp"
#include "buckets/workflow/trigger_inputs.hpp"

#include <map>
#include <string>

namespace sakia::impl {

/// The cross-request triggers that an engine owns: all of the app's or, on a server, those that it
/// has adopted.
class SharedTriggers {
 public:
  explicit SharedTriggers(RequestScope& scope);

  [[nodiscard]] bool has(TriggerIndex trigger) const { return triggers_.contains(trigger); }
  SharedTrigger& at(TriggerIndex trigger) { return triggers_.at(trigger); }
  [[nodiscard]] const SharedTrigger& at(TriggerIndex trigger) const {
    return triggers_.at(trigger);
  }

  void ring_timers();
  [[nodiscard]] Time next_timer() const;
  /// Call it before time moves on: it tells their timers what to wait for. While the app `is_full`
  /// of firings, no timer rings.
  void note_backlog(const TriggerInputs& inputs, bool is_paused, bool is_full);

  [[nodiscard]] std::size_t held_count() const;
  /// The size of what those hold that are behind with their firings.
  [[nodiscard]] std::uint64_t overdue_size() const;
  /// One step of a drain: closes those furthest upstream. Returns false if only timers can help.
  bool close_next();
  /// The last step. Returns false if there was nothing to do.
  bool reset_watermarks();
  /// Drops all that they hold, with an error for each trigger that says `when`.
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

  SharedTrigger::Outbox out;

 private:
  /// Replaces the trigger by a new instance.
  SharedTrigger& start(TriggerIndex trigger);
  /// Whether a trigger upstream has an open window whose results belong in this one's next.
  [[nodiscard]] bool awaits_upstream(TriggerIndex index) const;
  void abandon(TriggerIndex trigger, const std::string& when);

  RequestScope& scope_;
  std::map<TriggerIndex, SharedTrigger> triggers_;
  bool is_full_ = false;
};

}  // namespace sakia::impl
