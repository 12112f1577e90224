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

/// Each firing is a request, so the runtime must get the chance to pace a burst of them.
inline constexpr std::size_t most_firings_at_once = 1000;

/// The settings that a saved state depends on. Each kind of window has another number of them.
using WindowShape = std::vector<Duration::rep>;

inline Params window_params(Time start, Time end) {
  return {{"window_start", epoch_milliseconds(start)}, {"window_end", epoch_milliseconds(end)}};
}

/// The open windows of a `by_time`. They are `window` long, and one starts at every multiple of
/// `slide` from the Unix epoch. Each object is held once, however many windows it is in.
/// `GroupWindows` and `Sessions` can take its place.
class Windows {
 public:
  /// How many windows one object may be in.
  static constexpr std::int64_t most_overlap = 1000;

  struct State {
    /// Objects with their turn of arrival, by the start of their pane: a stretch of time that no
    /// window begins or ends within.
    std::map<Time, std::vector<std::pair<std::uint64_t, ObjectId>>> panes;
    std::uint64_t arrivals = 0;
    std::optional<Time> closed;  ///< Windows that end by then take no more objects.
    bool is_fired = true;        ///< The window that ends at `closed` has fired, or may have.
    std::optional<Time> fired;   ///< Otherwise: the end of the last that has.

    MSGPACK_DEFINE(panes, arrivals, closed, is_fired, fired)
  };

  /// One window's objects, in order of arrival.
  struct Contents {
    std::vector<ObjectId> objects;
    std::vector<ObjectId> expired;  ///< Of overlapping windows: those that no later one has.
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
  bool add(const ObjectRef& object, Time time) {
    if (state_.closed && floor(time, slide_) + length_ <= *state_.closed) return false;
    state_.panes[floor(time, pane_)].emplace_back(state_.arrivals++, object.id);
    return true;
  }

  /// The ends of the first and the last window that have objects.
  [[nodiscard]] std::optional<Time> next_end() const {
    if (state_.panes.empty()) return std::nullopt;
    const Time oldest = state_.panes.begin()->first;
    return *first_start_after(std::max(oldest, state_.closed.value_or(oldest))) + length_;
  }
  [[nodiscard]] std::optional<Time> last_end() const {
    if (state_.panes.empty()) return std::nullopt;
    return floor(state_.panes.rbegin()->first, slide_) + length_;
  }

  /// Fires the first window, and closes it and those before it.
  void fire_next(TriggerContext& ctx) {
    const Contents contents = take_next();
    ctx.fire(contents.objects, options_for(*state_.closed));
    for (const ObjectId object : contents.expired) ctx.drop(object);
  }

  /// The same, but the firing is left to the caller.
  Contents take_next() {
    const Time end = *next_end();
    auto& panes = state_.panes;
    std::vector<std::pair<std::uint64_t, ObjectId>> arrived;
    for (auto pane = panes.begin(); pane != panes.end() && pane->first < end; ++pane) {
      arrived.insert(arrived.end(), pane->second.begin(), pane->second.end());
    }
    if (!std::ranges::is_sorted(arrived)) std::ranges::sort(arrived);
    Contents contents;
    contents.objects.reserve(arrived.size());
    for (const auto& [turn, object] : arrived) contents.objects.push_back(object);

    while (!panes.empty() && panes.begin()->first < end - length_ + slide_) {
      if (overlap()) {
        for (const auto& [turn, object] : panes.begin()->second) contents.expired.push_back(object);
      }
      panes.erase(panes.begin());
    }
    state_.closed = end;
    state_.is_fired = true;
    return contents;
  }
  [[nodiscard]] FireOptions options_for(Time end) const {
    return {.keep = overlap(), .params = window_params(end - length_, end)};
  }

  /// Once none is left that ends by `time`: closes the empty ones up to it too.
  void close(Time time) {
    if (state_.closed && time <= *state_.closed) return;
    if (std::exchange(state_.is_fired, false)) state_.fired = state_.closed;
    state_.closed = time;
  }
  /// Opens the empty ones after the last that has fired.
  void rewind() {
    if (!std::exchange(state_.is_fired, true)) state_.closed = state_.fired;
  }
  void reopen() {
    state_.closed.reset();
    state_.is_fired = true;
  }
  [[nodiscard]] std::optional<Time> closed() const { return state_.closed; }

  [[nodiscard]] std::optional<Time> first_start_after(Time time) const {
    return floor(time - length_, slide_) + slide_;
  }
  [[nodiscard]] bool overlap() const { return slide_ < length_; }
  [[nodiscard]] bool ends_in_whole_milliseconds() const {
    return pane_ % std::chrono::milliseconds{1} == Duration::zero();
  }
  [[nodiscard]] static std::size_t fired_entries() { return 0; }

  [[nodiscard]] std::string waiting_for() const { return describe(next_end()); }
  [[nodiscard]] static std::string describe(std::optional<Time> end) {
    return end ? "the end of the window at " + epoch_milliseconds(*end) + " ms" : "";
  }

  [[nodiscard]] WindowShape shape() const { return {length_.count(), slide_.count()}; }
  [[nodiscard]] const State& state() const { return state_; }
  void restore(State state) { state_ = std::move(state); }

 private:
  static Time floor(Time time, Duration step) {
    const Duration past = time.time_since_epoch() % step;
    return time - (past < Duration::zero() ? past + step : past);
  }

  Duration length_;
  Duration slide_;
  Duration pane_;
  State state_;
};

}  // namespace sakia::impl
