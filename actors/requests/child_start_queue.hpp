#pragma once

#include "core/clock.hpp"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <iterator>
#include <optional>
#include <utility>

namespace sakia::impl {

/// The pause before a step of a child call is repeated doubles between these.
inline constexpr Duration first_child_pause = std::chrono::milliseconds{10};
inline constexpr Duration last_child_pause = std::chrono::seconds{1};

/// The calls that are to start children in one app. Those that the app has refused for now are
/// **parked**. After each pause one of them is tried, and the rest follow once the app takes any
/// call. So an app that is away costs one try a second, however many wait. It has no clock.
template <class Call>
class ChildStartQueue {
 public:
  void add(Call call, bool is_nested) {
    // As in the scheduler, a recursion that has grown wide goes depth first, and so stops growing.
    constexpr std::size_t wide = 2'000;
    const bool goes_first = is_nested && ready_.size() > wide;
    ready_.insert(goes_first ? ready_.begin() : ready_.end(), std::move(call));
  }
  /// The next to try, unless so many tries are open.
  std::optional<Call> take(std::size_t most_tries) {
    if (ready_.empty() || open_tries_ >= most_tries) return std::nullopt;
    Call next = std::move(ready_.front());
    ready_.pop_front();
    return next;
  }

  void begin_try() { ++open_tries_; }
  void end_try(bool is_refused_for_now) {
    --open_tries_;
    // Once for each pause, since the cause of a refusal may lie in the call.
    if (is_refused_for_now || !std::exchange(has_paused_, false)) return;
    if (parked_.empty()) pause_ = {};
    unpark(parked_.end());
  }
  void park(Call call) { parked_.push_back(std::move(call)); }

  /// If it is set, `end_pause` must be called after that time.
  std::optional<Duration> begin_pause() {
    if (parked_.empty() || std::exchange(is_pausing_, true)) return std::nullopt;
    return pause_ = std::clamp(2 * pause_, first_child_pause, last_child_pause);
  }
  /// The parked calls for which `is_due` holds do not wait for the others.
  template <class IsDue>
  void end_pause(IsDue is_due) {
    is_pausing_ = false;
    has_paused_ = true;
    if (parked_.empty()) pause_ = {};
    auto last = std::stable_partition(parked_.begin(), parked_.end(), is_due);
    if (open_tries_ == 0 && last != parked_.end()) ++last;
    unpark(last);
  }

  [[nodiscard]] Duration pause() const { return pause_; }
  [[nodiscard]] bool is_idle() const {
    return ready_.empty() && parked_.empty() && open_tries_ == 0 && !is_pausing_;
  }

 private:
  void unpark(typename std::deque<Call>::iterator last) {
    std::move(parked_.begin(), last, std::back_inserter(ready_));
    parked_.erase(parked_.begin(), last);
  }

  std::deque<Call> ready_;
  std::deque<Call> parked_;
  std::size_t open_tries_ = 0;
  Duration pause_{};
  bool is_pausing_ = false;
  bool has_paused_ = false;  ///< Since it last let all parked calls go.
};

}  // namespace sakia::impl
