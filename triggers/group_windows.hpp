#pragma once

#include "triggers/windows.hpp"

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sakia::impl {

/// `Windows` that fire once for each group, in the order of the groups' first objects. A window is
/// closed as its first group fires.
class GroupWindows {
 public:
  struct State {
    Windows::State windows;  ///< Only while it is saved or restored.
    std::unordered_map<ObjectId, std::string> groups;
    // Of the window that ends at `closed`.
    std::deque<std::vector<ObjectId>> unfired;
    std::vector<ObjectId> expired;
    Time end;

    MSGPACK_DEFINE(windows, groups, unfired, expired, end)
  };

  explicit GroupWindows(const Settings& settings) : windows_{settings} {}

  bool add(const ObjectRef& object, Time time) {
    if (!windows_.add(object, time)) return false;
    state_.groups.emplace(object.id, object.group);
    return true;
  }

  [[nodiscard]] std::optional<Time> next_end() const {
    return state_.unfired.empty() ? windows_.next_end() : state_.end;
  }
  [[nodiscard]] std::optional<Time> last_end() const {
    const std::optional<Time> end = windows_.last_end();
    return end ? end : next_end();
  }

  /// Fires one group.
  void fire_next(TriggerContext& ctx) {
    if (state_.unfired.empty()) divide_next();
    ctx.fire(state_.unfired.front(), windows_.options_for(state_.end));
    state_.unfired.pop_front();
    if (!state_.unfired.empty()) return;
    for (const ObjectId object : std::exchange(state_.expired, {})) ctx.drop(object);
  }

  void close(Time time) { windows_.close(time); }
  void rewind() { windows_.rewind(); }
  void reopen() { windows_.reopen(); }
  [[nodiscard]] std::optional<Time> closed() const { return windows_.closed(); }

  [[nodiscard]] std::optional<Time> first_start_after(Time time) const {
    return windows_.first_start_after(time);
  }
  [[nodiscard]] bool ends_in_whole_milliseconds() const {
    return windows_.ends_in_whole_milliseconds();
  }
  [[nodiscard]] static std::size_t fired_entries() { return 0; }
  [[nodiscard]] std::string waiting_for() const { return Windows::describe(next_end()); }

  [[nodiscard]] WindowShape shape() const {
    WindowShape shape = windows_.shape();
    shape.push_back(1);
    return shape;
  }
  /// It packs as a `State` does.
  [[nodiscard]] auto state() const {
    return std::tie(windows_.state(), state_.groups, state_.unfired, state_.expired, state_.end);
  }
  void restore(State state) {
    windows_.restore(std::exchange(state.windows, {}));
    state_ = std::move(state);
  }

 private:
  void divide_next() {
    Windows::Contents contents = windows_.take_next();
    state_.end = *windows_.closed();
    std::unordered_map<std::string_view, std::size_t> places;
    for (const ObjectId object : contents.objects) {
      const auto [place, is_new] = places.try_emplace(state_.groups.at(object), places.size());
      if (is_new) state_.unfired.emplace_back();
      state_.unfired[place->second].push_back(object);
    }
    for (const ObjectId object : windows_.overlap() ? contents.expired : contents.objects) {
      state_.groups.erase(object);
    }
    state_.expired = std::move(contents.expired);
  }

  Windows windows_;
  State state_;
};

}  // namespace sakia::impl
