#pragma once

#include "buckets/workflow/backlog.hpp"
#include "buckets/workflow/cross_request_object.hpp"
#include "core/clock.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

namespace sakia::impl {

/// The objects that wait in front of one cross-request trigger, and the holds that they wait for.
/// An object's position is the time at which its request began. A hold is a position too, and stops
/// the objects with later ones.
class InputQueue {
 public:
  /// A hold that stops everything.
  static constexpr Time hold_all = Time::min();

  /// Either may be `never`, for none.
  void move_hold(Time from, Time to) {
    if (from != never) holds_.erase(holds_.find(from));
    if (to != never) holds_.insert(holds_.end(), to);
  }
  [[nodiscard]] Time own_hold() const { return holds_.empty() ? never : *holds_.begin(); }
  [[nodiscard]] Time hold() const { return std::min(own_hold(), outside_hold); }

  /// Whether an object may go straight to the trigger.
  [[nodiscard]] bool is_next(Time position) const {
    return position <= hold() && position < first_position();
  }
  /// Objects of one position go by `rank`, and then by their arrival.
  void push(Time position, Time rank, CrossRequestObject object) {
    if (is_result(object)) ++results_[{object.from->name, object.from->end}];
    bytes_ += backlog_size(*object.object);
    waiting_.emplace_hint(waiting_.end(), std::pair{position, rank}, std::move(object));
  }
  /// The first object, unless it is held.
  std::optional<CrossRequestObject> pop() {
    if (waiting_.empty() || first_position() > hold()) return std::nullopt;
    CrossRequestObject object = std::move(waiting_.extract(waiting_.begin()).mapped());
    bytes_ -= backlog_size(*object.object);
    if (is_result(object)) {
      const auto count = results_.find({object.from->name, object.from->end});
      if (--count->second == 0) results_.erase(count);
    }
    return object;
  }
  void clear() {
    waiting_.clear();
    results_.clear();
    bytes_ = 0;
  }

  /// The end of that trigger's first window whose firing has objects here, or `never`.
  [[nodiscard]] Time first_window_of(const std::string& trigger) const {
    const auto first = results_.lower_bound({trigger, Time::min()});
    return first != results_.end() && first->first.first == trigger ? first->first.second : never;
  }

  [[nodiscard]] std::size_t size() const { return waiting_.size(); }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  /// `never` if it is empty.
  [[nodiscard]] Time first_position() const {
    return waiting_.empty() ? never : waiting_.begin()->first.first;
  }

  /// For requests that this engine cannot see: those of other versions, and those that are yet to
  /// be resumed.
  Time outside_hold = never;

 private:
  static bool is_result(const CrossRequestObject& object) {
    return object.from && object.from->kind == Provenance::Kind::window;
  }

  std::uint64_t bytes_ = 0;
  std::multiset<Time> holds_;
  std::multimap<std::pair<Time, Time>, CrossRequestObject> waiting_;
  std::map<std::pair<std::string, Time>, std::size_t> results_;  ///< By trigger and window.
};

}  // namespace sakia::impl
