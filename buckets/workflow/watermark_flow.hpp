#pragma once

#include "buckets/workflow/active_requests.hpp"
#include "buckets/workflow/backpressure.hpp"
#include "buckets/workflow/shared_triggers.hpp"
#include "buckets/workflow/trigger_inputs.hpp"

#include <map>
#include <memory>
#include <vector>

namespace sakia::impl {

/// The window that a firing is for. Null unless the trigger has a watermark or fires by group.
ProvenancePtr window_of(const TriggerPlan& trigger, const std::vector<ObjectPtr>& inputs,
                        const Params& params);

/// Tells event-time triggers where their objects come from, and how far the firings before them
/// have got. It stores nothing: all that it knows follows from the running requests and the waiting
/// objects, which a restart brings back.
class WatermarkFlow {
 public:
  /// All four must outlive it.
  WatermarkFlow(RequestScope& scope, SharedTriggers& triggers, const TriggerInputs& inputs,
                const Backpressure& backpressure);

  // These two come before the request runs anything.

  void add_firing(ActiveRequest& active, ProvenancePtr window);
  /// Returns the notices of its source, for the triggers that it reaches.
  std::vector<CrossRequestObject> add_source_read(ActiveRequest& active,
                                                  const std::shared_ptr<const SourceRead>& read);
  /// After the request has heard any event.
  void update(ActiveRequest& active) {
    if (active.sender.awaited_by && !active.request.has_unfinished()) on_waiting(active);
  }
  void remove(ActiveRequest& active);
  /// For a request that has ended.
  void leave_group_order_on_server(RequestId request);

  /// Gives the object its request's provenance, and a window's result its default event time.
  void label(const ActiveRequest& from, CrossRequestObject& sent) const;
  /// Whether a trigger's own firing has sent it. Such an object waits for no other.
  [[nodiscard]] bool is_carried(const CrossRequestObject& sent) const;

  // Call these two only while the triggers' outbox is empty. They return whether they told any.

  /// Lets the triggers that feed themselves go on, whose firings have ended.
  bool resume_self_fed();
  /// Tells triggers how far those upstream of them have got, and what those downstream wait for.
  bool pass_on_progress();

 private:
  void on_waiting(ActiveRequest& active);
  /// Whether this engine has the trigger, and knows of all its firings and waiting objects.
  [[nodiscard]] bool sees_all_of(TriggerIndex trigger) const;
  /// Null unless that is news to the trigger downstream.
  [[nodiscard]] ProvenancePtr progress(TriggerIndex from, TriggerIndex to) const;
  /// The first time that it is yet to get to, and that lets a window downstream fire, or `never`.
  [[nodiscard]] Time wanted_of(TriggerIndex trigger) const;
  bool pass_back_wanted();

  RequestScope& scope_;
  SharedTriggers& triggers_;
  const TriggerInputs& inputs_;
  const Backpressure& backpressure_;
  /// A group's next firing must see what the last one wrote, and never be followed by it.
  const bool groups_wait_for_disk_;
  std::vector<TriggerIndex> watermarked_;
  std::vector<TriggerIndex> self_fed_;
  std::vector<TriggerIndex> downstream_;  ///< Those with a trigger upstream.
  /// By trigger, then by the end of their window: how many firings are awaited.
  std::map<TriggerIndex, std::map<Time, std::size_t>> unfinished_;
  Time started_at_ = never;
};

}  // namespace sakia::impl
