#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "core/text.hpp"
#include "triggers/state.hpp"
#include "triggers/windows.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>

namespace sakia::impl {

/// `by_time` with `event_time = true`: a window fires when the watermark, the highest event time
/// less `lateness`, reaches its end. See docs/streams.md.
class ByEventTime final : public Trigger {
 public:
  explicit ByEventTime(const Settings& settings)
      : windows_{settings},
        lateness_{settings.duration("lateness", Duration::zero())},
        idle_{settings.duration("idle", std::chrono::seconds{1})},
        max_ahead_{settings.duration("max_ahead", std::chrono::hours{1})},
        has_late_bucket_{settings.has("late")} {}

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    if (!object.event_time && !has_late_bucket_) {
      throw Error{"the object with the key " + quote(object.key) +
                  " has no event time; send it with .event_time, or give the trigger a \"late\" "
                  "bucket"};
    }
    if (!object.event_time) return ctx.divert(object.id);
    const Time time = *object.event_time;
    const bool believed = believe(time, ctx.now());
    if (!windows_.add(object.id, time)) return ctx.divert(object.id);
    if (believed) {
      highest_ = std::max(time, highest_.value_or(time));
      last_arrival_ = ctx.now();
      windows_.close_until(watermark(), ctx);
    }
    arm(ctx);
  }

  /// The clock closes only up to the windows that it fires, so a pause makes no more objects late
  /// than it must.
  void on_timer(TriggerContext& ctx) override {
    timer_.reset();
    const Duration silence = ctx.now() - last_arrival_;
    if (highest_ && silence >= idle_) windows_.fire_until(watermark() + silence, ctx);
    arm(ctx);
  }

  void on_close(TriggerContext& ctx) override {
    windows_.fire_until(Time::max(), ctx);
    start_over();
    anchored_ = false;
    timer_.reset();
    ctx.set_timer(std::nullopt);
  }

  [[nodiscard]] std::string waiting_for() const override { return windows_.waiting_for(); }

  [[nodiscard]] std::string save() const override {
    return save_state(version, windows_.state(), highest_, last_arrival_, anchored_, timer_);
  }

  void restore(std::string_view saved) override {
    restore_state(saved, version, windows_.state(), highest_, last_arrival_, anchored_, timer_);
  }

 private:
  static constexpr char version = 1;

  [[nodiscard]] Time watermark() const { return *highest_ - lateness_; }

  /// Whether an event may move the watermark. One from the far future would make all others late.
  /// A stream that lies wholly in the future is believed, until an event that does not arrives.
  bool believe(Time time, Time now) {
    if (!anchored_ && time <= now + max_ahead_) {
      anchored_ = true;
      start_over();
    }
    return !anchored_ || time <= std::max(now, highest_.value_or(now)) + max_ahead_;
  }

  void start_over() {
    highest_.reset();
    windows_.reopen();
  }

  /// A timer that is too early stays, since most objects only put it off.
  void arm(TriggerContext& ctx) {
    const std::optional<Time> end = windows_.next_end();
    constexpr std::chrono::years horizon{50};  // Keeps the sums within the range of `Time`.
    if (!end || !highest_ || *end > watermark() + horizon) return;
    const Time due = last_arrival_ + std::max(idle_, *end - watermark());
    if (timer_ && *timer_ <= due) return;
    timer_ = due;
    ctx.set_timer(due);
  }

  Windows windows_;
  Duration lateness_;
  Duration idle_;
  Duration max_ahead_;
  bool has_late_bucket_;

  std::optional<Time> highest_;  ///< Of the believed events.
  Time last_arrival_;            ///< Of a believed event that was not late.
  bool anchored_ = false;        ///< An event has come that was not from the future.
  std::optional<Time> timer_;
};

}  // namespace sakia::impl
