#pragma once

#include <sakia/settings.hpp>
#include <sakia/trigger.hpp>
#include "core/event_time_trigger.hpp"
#include "triggers/state.hpp"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The open windows of a `by_time`. They are `window` long, and one starts at every multiple of
/// `slide` from the Unix epoch. Each object is held once, however many windows it is in.
class Windows {
 public:
  /// How many windows one object may be in.
  static constexpr std::int64_t most_overlap = 1000;

  static constexpr std::size_t all = SIZE_MAX;

  /// Their length and slide, in nanoseconds.
  using Shape = std::pair<Duration::rep, Duration::rep>;

  struct State {
    /// Objects with their turn of arrival, by the start of their pane: a stretch of time that no
    /// window begins or ends within.
    std::map<Time, std::vector<std::pair<std::uint64_t, ObjectId>>> panes;
    std::uint64_t arrivals = 0;
    std::optional<Time> closed;  ///< Windows that end by then take no more objects.

    MSGPACK_DEFINE(panes, arrivals, closed)
  };

  explicit Windows(const Settings& settings)
      : length_{settings.duration("window")},
        slide_{settings.duration("slide", length_)},
        pane_{std::gcd(length_.count(), slide_.count())} {
    if (length_ == Duration::zero()) settings.refuse("window", "must be longer than zero");
    if (slide_ > length_) settings.refuse("slide", "must be at most \"window\"");
    if (slide_ <= (length_ - Duration{1}) / most_overlap) {
      settings.refuse("slide", "must be at least a thousandth of \"window\"");
    }
  }

  /// Returns false, and does not hold the object, if all its windows are closed.
  bool add(ObjectId object, Time time) {
    if (state_.closed && floor(time, slide_) + length_ <= *state_.closed) return false;
    state_.panes[floor(time, pane_)].emplace_back(state_.arrivals++, object);
    return true;
  }

  /// The end of the first window that has objects.
  [[nodiscard]] std::optional<Time> next_end() const {
    if (state_.panes.empty()) return std::nullopt;
    const Time oldest = state_.panes.begin()->first;
    const Time from = std::max(oldest, state_.closed.value_or(oldest));
    return floor(from - length_, slide_) + slide_ + length_;
  }

  /// Fires the windows that end by `time`, and closes them and those before them. Returns false if
  /// it has stopped after the `most`.
  bool fire_until(Time time, TriggerContext& ctx, std::size_t most = all) {
    for (auto end = next_end(); end && *end <= time; end = next_end()) {
      if (most-- == 0) return false;
      fire(*end, ctx);
    }
    return true;
  }

  /// After `fire_until` that time: closes the empty ones up to it too.
  void close(Time time) { state_.closed = std::max(time, state_.closed.value_or(time)); }

  void reopen() { state_.closed.reset(); }

  [[nodiscard]] std::string waiting_for() const {
    const std::optional<Time> end = next_end();
    return end ? "the end of the window at " + epoch_milliseconds(*end) + " ms" : "";
  }

  [[nodiscard]] Shape shape() const { return {length_.count(), slide_.count()}; }
  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] State& state() { return state_; }

 private:
  static Time floor(Time time, Duration step) {
    const Duration past = time.time_since_epoch() % step;
    return time - (past < Duration::zero() ? past + step : past);
  }

  void fire(Time end, TriggerContext& ctx) {
    const Time start = end - length_;
    auto& panes = state_.panes;
    std::vector<std::pair<std::uint64_t, ObjectId>> arrived;
    for (auto pane = panes.begin(); pane != panes.end() && pane->first < end; ++pane) {
      arrived.insert(arrived.end(), pane->second.begin(), pane->second.end());
    }
    if (!std::ranges::is_sorted(arrived)) std::ranges::sort(arrived);
    std::vector<ObjectId> objects;
    objects.reserve(arrived.size());
    for (const auto& [turn, object] : arrived) objects.push_back(object);

    const bool overlaps = slide_ < length_;
    ctx.fire(objects, {.keep = overlaps,
                       .params = {{"window_start", epoch_milliseconds(start)},
                                  {"window_end", epoch_milliseconds(end)}}});
    while (!panes.empty() && panes.begin()->first < start + slide_) {
      if (overlaps) {
        for (const auto& [turn, object] : panes.begin()->second) ctx.drop(object);
      }
      panes.erase(panes.begin());
    }
    state_.closed = end;
  }

  Duration length_;
  Duration slide_;
  Duration pane_;
  State state_;
};

}  // namespace sakia::impl
