#pragma once

#include <sakia/trigger.hpp>
#include "buckets/checkpoint.hpp"
#include "buckets/store/object.hpp"
#include "buckets/workflow/trigger_changes.hpp"
#include "core/clock.hpp"
#include "core/event_time_trigger.hpp"
#include "core/plan.hpp"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// What triggers did. Whoever gave them the event carries it out and empties it.
struct TriggerEffects {
  struct Firing {
    TriggerIndex trigger = 0;
    std::vector<ObjectPtr> inputs;
    Params params;
  };

  std::vector<Firing> firings;
  std::vector<ObjectPtr> diverted;
  std::vector<SourceId> reruns;
};

/// One instance of a trigger, with the objects and the timer that it holds.
class TriggerHost final : private TriggerContext {
 public:
  TriggerHost(TriggerIndex index, std::unique_ptr<Trigger> trigger, TriggerEffects& effects)
      : index_{index}, trigger_{std::move(trigger)}, effects_{effects} {}

  // These pass the trigger's exceptions on. Objects must come in the order of their IDs.
  void give(ObjectPtr object, Time now);
  void ring(Time now);
  void close(Time now);
  void expect(const std::shared_ptr<const Expectation>& expectation, Time now);
  /// Returns whether the trigger bears a source's failure.
  bool tell_of_source(TriggerEvent::Kind kind, const Source& source, Time now);
  [[nodiscard]] TriggerImage image(const TriggerPlan& plan, std::uint64_t last_object) const;
  /// On a new instance. Returns false, and changes nothing, unless the trigger can go on exactly
  /// where the image was taken; it must then be given the image's objects again.
  bool restore(const TriggerPlan& plan, const TriggerImage& image);
  /// That image is in a checkpoint, and the next may be a delta.
  void note_changes_since(const TriggerImage& image, const CheckpointPolicy& policy);
  /// Its image for a delta, with what that lacks. It notes the changes from here on.
  std::pair<TriggerImage, TriggerChanges> take_changes(const TriggerPlan& plan,
                                                       std::uint64_t last_object,
                                                       const CheckpointPolicy& policy);
  /// For a trigger that could not be restored from that image, and starts anew.
  void take_counts(const TriggerImage& image) { diverted_count_ = image.diverted_count; }
  /// Null unless the trigger has a watermark.
  [[nodiscard]] EventTimeTrigger* event_time() const {
    return dynamic_cast<EventTimeTrigger*>(trigger_.get());
  }
  /// Calls `event(trigger, context)`. No delta has what that does to the trigger's state.
  template <class Event>
  auto tell(Time now, Event event) {
    now_ = now;
    return event(*trigger_, static_cast<TriggerContext&>(*this));
  }

  [[nodiscard]] TriggerIndex index() const { return index_; }
  [[nodiscard]] Time timer() const { return timer_; }
  [[nodiscard]] bool has_finished() const { return finished_; }
  /// It has heard `on_close`, and no object since.
  [[nodiscard]] bool is_closed() const { return closed_; }
  [[nodiscard]] std::size_t held_count() const { return held_count_; }
  /// As `backlog_size` counts.
  [[nodiscard]] std::uint64_t held_size() const { return held_size_; }
  [[nodiscard]] std::uint64_t diverted_count() const { return diverted_count_; }
  [[nodiscard]] bool is_waiting() const {
    return held_count_ > 0 || !trigger_->waiting_for().empty();
  }
  /// Only while it holds any.
  [[nodiscard]] ObjectId oldest() const { return slots_[first_].id; }
  /// Oldest first.
  [[nodiscard]] std::vector<ObjectPtr> held() const;
  [[nodiscard]] bool holds(ObjectId object) const {
    const auto slot = std::ranges::lower_bound(slots_, object, {}, &Slot::id);
    return slot != slots_.end() && slot->id == object && slot->object;
  }
  /// Takes an object from it. Null if it does not hold it.
  ObjectPtr take(ObjectId object);

  /// Such as `waits for the key "gamma"`.
  [[nodiscard]] std::string describe_wait() const;

 private:
  struct Slot {
    ObjectId id;
    ObjectPtr object;  ///< Null once it is gone.
  };

  [[nodiscard]] Time now() const override { return now_; }
  void fire(std::span<const ObjectId> objects, const FireOptions& options) override;
  void drop(ObjectId object) override;
  void divert(ObjectId object) override;
  void set_timer(std::optional<Time> time) override { timer_ = time.value_or(never); }
  void rerun(SourceId source) override { effects_.reruns.push_back(source); }
  void finish() override { finished_ = true; }

  [[nodiscard]] bool logs_events() const { return changes_ && changes_->keeps_state; }
  std::vector<Slot>::iterator position(ObjectId object);
  /// Throws `Error` if it does not hold it.
  const ObjectPtr& find(ObjectId object);

  TriggerIndex index_;
  std::unique_ptr<Trigger> trigger_;
  TriggerEffects& effects_;
  std::vector<Slot> slots_;  ///< By ID; swept when half are empty.
  std::size_t first_ = 0;    ///< The first slot in use.
  std::size_t held_count_ = 0;
  std::uint64_t held_size_ = 0;
  std::uint64_t diverted_count_ = 0;
  Time now_;
  Time timer_ = never;
  bool finished_ = false;
  bool closed_ = false;
  std::unique_ptr<TriggerChanges> changes_;  ///< Null unless the next checkpoint may be a delta.
};

/// What the exception that is being handled says.
std::string describe_thrown();

/// Such as `the by_set trigger on bucket "parts"`.
std::string describe_trigger(const Plan& plan, TriggerIndex trigger);

}  // namespace sakia::impl
