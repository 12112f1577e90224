#pragma once

#include <sakia/settings.hpp>
#include "core/event_time_trigger.hpp"
#include "core/text.hpp"
#include "triggers/state.hpp"
#include "triggers/watermark_inputs.hpp"
#include "triggers/windows.hpp"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// `by_time` or `by_session` with `event_time = true`: a window fires when the watermark reaches
/// its end. That is the time of the slowest input, less `lateness`. `Open` is `Windows`,
/// `GroupWindows` or `Sessions`. See docs/streams.md.
template <class Open>
class ByEventTime final : public EventTimeTrigger {
 public:
  explicit ByEventTime(const Settings& settings)
      : open_{settings},
        lateness_{settings.duration("lateness", Duration::zero())},
        max_ahead_{settings.duration("max_ahead", std::chrono::hours{1})},
        has_late_bucket_{settings.has("late")} {
    if (settings.has("idle")) idle_ = settings.duration("idle");
  }

  void connect(const TriggerWiring& wiring) override {
    log_version_ = version;
    inputs_.connect(wiring);
    if (!wiring.feeds_itself) awaited_.reset();
    wanted_.reset();
  }

  void on_object(const ObjectRef& object, TriggerContext& ctx) override {
    using Role = WatermarkInputs::Role;
    const Provenance* from = std::exchange(from_, nullptr);
    const bool is_event = !is_advance(object);
    if (!is_event) ctx.drop(object.id);
    if (!object.event_time) return is_event ? refuse(object, ctx) : void();
    const Time time = *object.event_time;
    const Role role = inputs_.role_of(from);
    const bool counts = role != Role::inert && believe(time, ctx.now() + clock_lag_);
    if (is_event && role == Role::result) {
      inputs_.note_stamp(time, *from);
      if (time < reached_) rewind();
    }
    if (is_event && !open_.add(object, time)) {
      ctx.divert(object.id);
      // A partition or a window still shows how far it has got.
      if (from == nullptr) return;
    } else if (counts) {
      last_arrival_ = ctx.now();
    }
    if (counts) {
      inputs_.add(time, from);
      follow_inputs(ctx);
    }
    arm(ctx);
  }

  void on_notice(const Provenance& notice, TriggerContext& ctx) override {
    if (notice.kind == Provenance::Kind::firings_ended) {
      awaited_.reset();
      catch_up(ctx);
      return arm_anew(ctx);
    }
    if (notice.kind == Provenance::Kind::wanted) {
      wanted_ = notice.end == Time::max() ? std::nullopt : std::optional{notice.end};
      return arm(ctx);
    }
    if (notice.kind == Provenance::Kind::progress) {
      believe(notice.end, ctx.now() + clock_lag_);
      last_arrival_ = ctx.now();
    }
    inputs_.on_notice(notice);
    follow_inputs(ctx);
    arm(ctx);
  }

  /// The clock closes only up to the windows that it fires, here or downstream, so a pause makes
  /// no more objects late than it must.
  void on_timer(TriggerContext& ctx) override {
    timer_.reset();
    const Duration silence = ctx.now() - last_arrival_;
    const std::optional<Duration> idle = log_version_ == 1 ? idle_.value_or(first_idle) : idle_;
    if (due_) {
      catch_up(ctx);
    } else if (const auto from = highest(); from && idle && silence >= *idle) {
      const Time until = *from - lateness_ + silence;
      if (fire_until(until, ctx) && wanted_ && *wanted_ <= until) open_.close(*wanted_);
    }
    arm(ctx);
  }

  void on_close(TriggerContext& ctx) override {
    // What a firing carries to a later window waits for the next round, in case the drain gives up.
    is_draining_ = inputs_.feeds_itself() && open_.last_end();
    fire_until(is_draining_ ? *open_.last_end() : Time::max(), ctx);
    arm_anew(ctx);
  }

  [[nodiscard]] std::string waiting_for() const override { return open_.waiting_for(); }

  [[nodiscard]] std::optional<Time> watermark() const override {
    if (!reached_) return open_.closed();
    return std::max(*reached_ - lateness_, open_.closed().value_or(Time::min()));
  }

  void discount(Duration stalled, TriggerContext& ctx) override {
    if (log_version_ == 1) log_version_ = version;
    last_arrival_ += std::min(stalled, ctx.now() - last_arrival_);
    arm_anew(ctx);
  }

  void set_clock_lag(Duration lag) override { clock_lag_ = lag; }
  void set_provenance(const Provenance* from) override { from_ = from; }

  [[nodiscard]] bool is_catching_up() const override { return due_ && !awaits_firings(); }
  [[nodiscard]] bool is_behind() const override { return due_.has_value(); }
  [[nodiscard]] bool awaits_firings() const override {
    return awaited_ && open_.next_end() != awaited_;
  }

  [[nodiscard]] std::optional<Time> next_end() const override { return open_.next_end(); }

  [[nodiscard]] std::optional<Time> fired_until() const override {
    const std::optional<Time> closed = open_.closed();
    if (!closed) return std::nullopt;
    if (!open_.ends_in_whole_milliseconds() || open_.next_end() == closed) {
      return last_moment_before(*closed);
    }
    return std::chrono::floor<std::chrono::milliseconds>(*closed);
  }

  [[nodiscard]] std::optional<Time> first_start_after(Time time) const override {
    return open_.first_start_after(time);
  }
  [[nodiscard]] std::optional<Time> progress_of(const std::string& upstream) const override {
    return inputs_.progress_of(upstream);
  }
  [[nodiscard]] Duration lateness() const override { return lateness_; }
  [[nodiscard]] std::optional<Time> wanted() const override {
    return idle_ ? std::optional{wanted_.value_or(Time::max())} : std::nullopt;
  }
  [[nodiscard]] std::size_t extra_entries() const override {
    return fired_entries() + inputs_.partition_count();
  }
  [[nodiscard]] std::size_t fired_entries() const override { return open_.fired_entries(); }

  [[nodiscard]] std::string save() const override {
    return save_state(version, open_.shape(), open_.state(), reached_, last_arrival_, anchored_,
                      timer_, due_, inputs_.state(), awaited_, is_draining_, wanted_);
  }

  [[nodiscard]] bool can_restore(std::string_view saved) const override {
    WindowShape shape;
    try {
      restore_state(saved, saved.starts_with(char{2}) ? char{2} : version, shape);
    } catch (const Error&) {
      return false;  // It is another kind's.
    }
    return shape == open_.shape();
  }

  void restore(std::string_view saved) override {
    WindowShape shape;
    typename Open::State open;
    WatermarkInputs::State inputs;
    log_version_ = saved.starts_with(char{1}) || saved.starts_with(char{2}) ? saved[0] : version;
    if (log_version_ == 1) {
      restore_state(saved, 1, open, reached_, last_arrival_, anchored_, timer_);
    } else if (log_version_ == 2) {
      restore_state(saved, 2, shape, open, reached_, last_arrival_, anchored_, timer_, due_);
    } else {
      restore_state(saved, version, shape, open, reached_, last_arrival_, anchored_, timer_, due_,
                    inputs, awaited_, is_draining_, wanted_);
    }
    if (log_version_ != version) inputs.highest_event = reached_;
    open_.restore(std::move(open));
    inputs_.restore(std::move(inputs));
  }

 private:
  static constexpr char version = 3;
  /// The default of `idle` for a state of version 1.
  static constexpr Duration first_idle = std::chrono::seconds{1};

  /// For an object with no event time.
  void refuse(const ObjectRef& object, TriggerContext& ctx) const {
    if (has_late_bucket_) return ctx.divert(object.id);
    throw Error{"the object with the key " + quote(object.key) +
                " has no event time; send it with .event_time, or give the trigger a \"late\" "
                "bucket"};
  }

  [[nodiscard]] std::optional<Time> highest() const {
    return std::max(reached_, inputs_.highest());
  }

  /// Whether an event may move the watermark. One from the far future would make all others late.
  /// A stream that lies wholly in the future is believed, until an event that does not arrives.
  bool believe(Time time, Time now) {
    if (!anchored_ && time <= now + max_ahead_) {
      anchored_ = true;
      start_over(false);
    }
    if (!anchored_ || time <= now + max_ahead_) return true;
    return time <= highest().value_or(now) + max_ahead_;
  }

  void start_over(bool is_drained) {
    reached_.reset();
    inputs_.reset(is_drained);
    open_.reopen();
  }

  /// The watermark has followed a trigger whose results turn out to have earlier times. They are in
  /// time for all windows after the last that has fired.
  void rewind() {
    reached_.reset();
    open_.rewind();
    if (due_ && due_ != Time::max() && !is_draining_) due_ = open_.closed();
  }

  void follow_inputs(TriggerContext& ctx) {
    reached_ = std::max(reached_, inputs_.lowest());
    if (reached_ && fire_until(*reached_ - lateness_, ctx)) open_.close(*reached_ - lateness_);
  }

  void catch_up(TriggerContext& ctx) {
    if (due_ && fire_until(*due_, ctx) && log_version_ == version) follow_inputs(ctx);
  }

  /// `Time::max()` is a drain. Returns false after one, and if it is not done.
  bool fire_until(Time time, TriggerContext& ctx) {
    due_ = time = std::max(time, due_.value_or(time));
    std::size_t left = log_version_ == 1 ? SIZE_MAX : most_firings_at_once;
    for (auto end = open_.next_end(); end && *end <= time; end = open_.next_end()) {
      if (left-- == 0 || awaits_firings()) return false;
      open_.fire_next(ctx);
      if (inputs_.feeds_itself()) awaited_ = end;
    }
    if (awaited_) return false;
    due_.reset();
    const bool was_draining = std::exchange(is_draining_, false);
    if (time != Time::max() && (!was_draining || open_.next_end())) return true;
    start_over(true);
    anchored_ = false;
    return false;
  }

  [[nodiscard]] std::optional<Time> next_timer(Time now) const {
    if (due_) return awaits_firings() ? std::nullopt : std::optional{now};
    if (!idle_) return std::nullopt;
    std::optional<Time> end = open_.next_end();
    if (wanted_ > open_.closed() && (!end || wanted_ < end)) end = wanted_;
    const std::optional<Time> from = end ? highest() : std::nullopt;
    constexpr std::chrono::years horizon{50};  // Keeps the sums within the range of `Time`.
    if (!from || *end > *from - lateness_ + horizon) return std::nullopt;
    return last_arrival_ + std::max(*idle_, *end - (*from - lateness_));
  }

  /// A timer that is too early stays, since most objects only put it off.
  void arm(TriggerContext& ctx) {
    const std::optional<Time> due = next_timer(ctx.now());
    if (due && (!timer_ || *due < *timer_)) ctx.set_timer(timer_ = due);
  }

  void arm_anew(TriggerContext& ctx) { ctx.set_timer(timer_ = next_timer(ctx.now())); }

  Open open_;
  Duration lateness_;
  std::optional<Duration> idle_;
  Duration max_ahead_;
  bool has_late_bucket_;
  Duration clock_lag_{};
  const Provenance* from_ = nullptr;

  WatermarkInputs inputs_;       ///< It hears only of the believed events.
  std::optional<Time> reached_;  ///< The highest that the slowest input has been.
  Time last_arrival_;            ///< Of a believed event that was not late.
  bool anchored_ = false;        ///< An event has come that was not from the future.
  std::optional<Time> timer_;
  std::optional<Time> due_;     ///< While it catches up: the windows that end by then are to fire.
  std::optional<Time> wanted_;  ///< As in the last such notice.
  // These two are for one that feeds itself.
  std::optional<Time> awaited_;  ///< The end of the window whose firings may still run.
  bool is_draining_ = false;
  /// The log that follows an older state must fire just what it did when it was written, or a
  /// window would count twice. `connect` comes after that log, and so does the first `discount` of
  /// version 1.
  char log_version_ = version;
};

}  // namespace sakia::impl
