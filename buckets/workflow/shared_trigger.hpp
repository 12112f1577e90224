#pragma once

#include "buckets/workflow/request_scope.hpp"
#include "buckets/workflow/trigger_host.hpp"

#include <map>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// One cross-request trigger. It keeps the trigger's timer from ringing ahead of objects that are
/// still on their way. On a server it logs what the trigger hears, to be stored as a `Stream`.
class SharedTrigger {
 public:
  /// What an app's cross-request triggers want done. The engine empties it.
  struct Outbox {
    std::vector<TriggerEffects::Firing> firings;
    std::vector<std::pair<TriggerIndex, ObjectPtr>> diverted;  ///< For the trigger's late bucket.
    std::map<TriggerIndex, Checkpoint::Late> late;  ///< Diverted, with no bucket to go to.
    /// Objects that a trigger has thrown on, with the first error.
    std::map<TriggerIndex, std::pair<std::string, Checkpoint::Late>> refused;
    std::vector<std::string> errors;  ///< Failures that belong to no request.

    [[nodiscard]] bool empty() const {
      return request_count() == 0 && late.empty() && refused.empty() && errors.empty();
    }
    /// How many requests will run for all this.
    [[nodiscard]] std::size_t request_count() const { return firings.size() + diverted.size(); }
  };

  /// `scope` and `out` must outlive it.
  SharedTrigger(RequestScope& scope, TriggerIndex index, Outbox& out);
  SharedTrigger(const SharedTrigger&) = delete;

  /// Returns the error if the trigger throws.
  std::string give(const ObjectPtr& object, const ProvenancePtr& from);
  /// The same for an object whose request may have ended. A refused one goes to `Outbox::refused`.
  void give_or_keep(const ObjectPtr& object, const ProvenancePtr& from);
  /// Only for a trigger with a watermark.
  void notify(ProvenancePtr notice);
  void close();
  /// At the end of a drain, when it holds nothing. Returns false if there was nothing to do.
  bool reset_watermark();
  /// Tells a trigger with a watermark what leads to it in this version of the app.
  void connect();

  /// When its timer is to ring.
  [[nodiscard]] Time timer() const;
  void ring_if_due();
  /// Its timer waits for the work from `backlog_from` on. Time does not count as silence while
  /// there is such work, or the app `is_stalled`.
  void note_backlog(Time backlog_from, bool is_stalled);

  [[nodiscard]] const TriggerHost& host() const { return host_; }
  /// Null unless it has a watermark.
  [[nodiscard]] const EventTimeTrigger* event_time() const { return event_time_; }

  // On a server. Call one of the first two only on a new instance.

  /// Goes on exactly where the stream ends. After false, this instance is of no further use.
  bool restore(const Stream& stream);
  /// Gives the stream's objects to the trigger again, for one that cannot be restored.
  void replay(const Stream& stream);
  /// The time since the trigger last heard anything does not count as silence.
  void discount_downtime() { discount(Duration::max(), scope_.now); }

  [[nodiscard]] bool has_changed() const { return needs_image_ || !unsaved_.empty(); }
  /// Adds what is to be stored: an image, or the events since the last call.
  void take_change(Changes& changes);
  TriggerImage take_image();

 private:
  [[nodiscard]] const TriggerPlan& plan() const { return scope_.plan->triggers[host_.index()]; }
  [[nodiscard]] std::string describe() const {
    return describe_trigger(*scope_.plan, host_.index());
  }
  /// Tells the trigger, and passes on what it did. Returns the error if it throws.
  std::string tell(StreamEvent event);
  /// The same, for an event that belongs to no request.
  void tell_or_report(StreamEvent event);
  /// Only tells the trigger, and leaves what it did in `effects_`.
  std::string play(const StreamEvent& event);
  void discount(Duration stalled, Time now);
  /// The time since the last call that does not count as silence.
  Duration take_stalled(Time now);
  /// The `saved_count_` above which an image is due.
  [[nodiscard]] std::size_t most_saved() const;
  void divert(ObjectPtr object);
  void keep(Checkpoint::Late& late, ObjectPtr object) const;

  RequestScope& scope_;
  Outbox& out_;
  TriggerEffects effects_;
  TriggerHost host_;
  EventTimeTrigger* const event_time_ = host_.event_time();
  Time backlog_from_ = never;
  Time stalled_since_ = never;
  Duration stalled_{};  ///< Before `stalled_since_`.
  std::vector<StreamEvent> unsaved_;
  std::size_t saved_count_ = 0;      ///< The objects of its last image, and the events since.
  bool has_stored_objects_ = false;  ///< Among those, not counting advances.
  bool needs_image_ = true;
  bool is_reset_ = false;     ///< It has heard nothing since `reset_watermark`.
  bool saves_state_ = false;  ///< Without that, its log cannot be played again.
};

}  // namespace sakia::impl
