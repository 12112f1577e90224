#pragma once

#include <sakia/settings.hpp>
#include "core/event_time_trigger.hpp"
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
class ByEventTime final : public EventTimeTrigger {
 public:
  /// Each firing is a request, so the runtime must get the chance to pace a burst of them.
  static constexpr std::size_t most_firings_at_once = 1000;

  explicit ByEventTime(const Settings& settings)
      : windows_{settings},
        lateness_{settings.duration("lateness", Duration::zero())},
        max_ahead_{settings.duration("max_ahead", std::chrono::hours{1})},
        has_late_bucket_{settings.has("late")} {
    if (settings.has("idle")) idle_ = settings.duration("idle");
  }

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    if (!object.event_time && !has_late_bucket_) {
      throw Error{"the object with the key " + quote(object.key) +
                  " has no event time; send it with .event_time, or give the trigger a \"late\" "
                  "bucket"};
    }
    if (!object.event_time) return ctx.divert(object.id);
    const Time time = *object.event_time;
    const bool believed = believe(time, ctx.now() + clock_lag_);
    if (!windows_.add(object.id, time)) return ctx.divert(object.id);
    if (believed) {
      highest_ = std::max(time, highest_.value_or(time));
      last_arrival_ = ctx.now();
    }
    if (believed && fire_until(*highest_ - lateness_, ctx)) windows_.close(*highest_ - lateness_);
    arm(ctx);
  }

  /// The clock closes only up to the windows that it fires, so a pause makes no more objects late
  /// than it must.
  void on_timer(TriggerContext& ctx) override {
    timer_.reset();
    const Duration silence = ctx.now() - last_arrival_;
    const std::optional<Duration> idle = is_migrating_ ? idle_.value_or(first_idle) : idle_;
    if (due_) {
      fire_until(*due_, ctx);
    } else if (highest_ && idle && silence >= *idle) {
      fire_until(*highest_ - lateness_ + silence, ctx);
    }
    arm(ctx);
  }

  void on_close(TriggerContext& ctx) override {
    fire_until(Time::max(), ctx);
    arm_anew(ctx);
  }

  [[nodiscard]] std::string waiting_for() const override { return windows_.waiting_for(); }

  [[nodiscard]] std::optional<Time> watermark() const override {
    if (!highest_) return std::nullopt;
    return std::max(*highest_ - lateness_, windows_.state().closed.value_or(Time::min()));
  }

  void discount(Duration stalled, TriggerContext& ctx) override {
    is_migrating_ = false;
    last_arrival_ += std::min(stalled, ctx.now() - last_arrival_);
    arm_anew(ctx);
  }

  void set_clock_lag(Duration lag) override { clock_lag_ = lag; }

  [[nodiscard]] bool is_catching_up() const override { return due_.has_value(); }

  [[nodiscard]] std::string save() const override {
    return save_state(version, windows_.shape(), windows_.state(), highest_, last_arrival_,
                      anchored_, timer_, due_);
  }

  [[nodiscard]] bool can_restore(std::string_view saved) const override {
    Windows::Shape shape;
    try {
      restore_state(saved, version, shape);
    } catch (const Error&) {
      return false;  // It is another kind's.
    }
    return shape == windows_.shape();
  }

  void restore(std::string_view saved) override {
    is_migrating_ = saved.starts_with(char{1});
    if (is_migrating_) {
      return restore_state(saved, 1, windows_.state(), highest_, last_arrival_, anchored_, timer_);
    }
    Windows::Shape shape;
    restore_state(saved, version, shape, windows_.state(), highest_, last_arrival_, anchored_,
                  timer_, due_);
  }

 private:
  static constexpr char version = 2;
  /// The default of `idle` for a state of version 1.
  static constexpr Duration first_idle = std::chrono::seconds{1};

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

  /// `Time::max()` is a drain. Returns false after one, and if some windows are left for the timer.
  bool fire_until(Time time, TriggerContext& ctx) {
    due_ = time = std::max(time, due_.value_or(time));
    if (!windows_.fire_until(time, ctx, is_migrating_ ? Windows::all : most_firings_at_once)) {
      return false;
    }
    due_.reset();
    if (time != Time::max()) return true;
    start_over();
    anchored_ = false;
    return false;
  }

  [[nodiscard]] std::optional<Time> next_timer(Time now) const {
    if (due_) return now;
    const std::optional<Time> end = idle_ ? windows_.next_end() : std::nullopt;
    constexpr std::chrono::years horizon{50};  // Keeps the sums within the range of `Time`.
    if (!end || !highest_ || *end > *highest_ - lateness_ + horizon) return std::nullopt;
    return last_arrival_ + std::max(*idle_, *end - (*highest_ - lateness_));
  }

  /// A timer that is too early stays, since most objects only put it off.
  void arm(TriggerContext& ctx) {
    const std::optional<Time> due = next_timer(ctx.now());
    if (due && (!timer_ || *due < *timer_)) ctx.set_timer(timer_ = due);
  }

  void arm_anew(TriggerContext& ctx) { ctx.set_timer(timer_ = next_timer(ctx.now())); }

  Windows windows_;
  Duration lateness_;
  std::optional<Duration> idle_;
  Duration max_ahead_;
  bool has_late_bucket_;
  Duration clock_lag_{};

  std::optional<Time> highest_;  ///< Of the believed events.
  Time last_arrival_;            ///< Of a believed event that was not late.
  bool anchored_ = false;        ///< An event has come that was not from the future.
  std::optional<Time> timer_;
  std::optional<Time> due_;  ///< While it catches up: the windows that end by then are to fire.
  /// The log that follows a state of version 1 must fire just what it did when it was written, or
  /// a window would count twice. The first `discount` comes after that log.
  bool is_migrating_ = false;
};

}  // namespace sakia::impl
