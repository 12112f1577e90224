#pragma once

#include "actors/attempts.hpp"
#include "actors/executor/blocked_time.hpp"
#include "core/clock.hpp"
#include "core/plan.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// The deadlines of one executor's suspended attempts. One that times out is first asked to stop.
/// If an attempt is still there `limits::lost_attempt_time` after it was asked, it is **overdue**,
/// and this class weighs a kill against what the others would lose. It has no clock.
class SuspendedDeadlines {
 public:
  /// An attempt that has just timed out, and must be asked to stop.
  struct Timeout {
    Ticket ticket = 0;
    std::string cause;
  };

  /// `spec` must outlive the attempt.
  void add(Ticket ticket, const FunctionSpec& spec, bool is_repeatable, Time timeout_at,
           BlockedTime::Allowance allowance = BlockedTime::Allowance{});
  void remove(Ticket ticket);
  /// These two do nothing for a ticket that it does not have.
  void cancel(Ticket ticket, Time now);
  void on_noticed(Ticket ticket);

  void begin_look_up(Ticket asker, Time now) { blocked_.begin(asker, now); }
  /// Returns how long it took.
  Duration end_look_up(Time now);
  [[nodiscard]] const BlockedTime& blocked() const { return blocked_; }

  [[nodiscard]] Time next_timer() const { return timers_.empty() ? never : timers_.begin()->first; }
  /// Acts on what is due, and appends to `timeouts`.
  void expire(Time now, std::vector<Timeout>& timeouts);

  [[nodiscard]] std::size_t size() const { return attempts_.size(); }
  /// Whether the executor is to be killed, now or as soon as that costs less.
  [[nodiscard]] bool is_doomed() const {
    return overdue_[spares_none] + overdue_[spares_unrepeatable] > 0;
  }
  /// Whether it is to be killed now. The arguments are about its attempts that are not suspended.
  [[nodiscard]] bool must_kill(bool has_others, bool has_unrepeatable) const;

  /// Gives each attempt its role. `is_alone` if no other attempt can have caused the exit, and
  /// `was_killed` if that was for `must_kill`. Returns true if the culprits are known.
  bool blame(ExecutorExit& exit, bool is_alone, bool was_killed) const;

 private:
  /// Whose end the kill for an overdue attempt waits for.
  enum Patience : std::uint8_t { spares_none, spares_unrepeatable, spares_all, not_overdue };

  struct Attempt {
    const FunctionSpec* spec = nullptr;
    bool is_repeatable = true;
    Time timeout_at{};
    Duration blocked{};  ///< The part of `BlockedTime` that its times have been adjusted to.
    BlockedTime::Allowance allowance{Duration{}};
    Time stop_by = never;
    Time not_before{};  ///< For `timer`.
    Time timer = never;
    bool is_cancelled = false;
    bool has_timed_out = false;
    bool has_noticed = false;  ///< Its executor has passed the request to stop on.
    bool is_overdue = false;

    /// A retry of its request, or the next in its group, counts on its being gone by `stop_by`.
    [[nodiscard]] bool must_go() const {
      return (spec->side_effects || spec->is_serial) && is_cancelled;
    }
    [[nodiscard]] Patience patience() const;
    [[nodiscard]] std::string cause() const;
  };

  /// Changes an attempt, and keeps the counts and timers right.
  template <class Change>
  void update(Ticket ticket, Change change);
  void count(Ticket ticket, Attempt& attempt, std::ptrdiff_t change);
  /// Moves its times on by what other attempts' look-ups have taken.
  void catch_up(Ticket ticket, Attempt& attempt, Time now) const;

  BlockedTime blocked_;
  std::map<Ticket, Attempt> attempts_;
  std::set<std::pair<Time, Ticket>> timers_;
  std::array<std::ptrdiff_t, not_overdue + 1> overdue_{};  ///< Counts, by `Patience`.
  std::ptrdiff_t needed_ = 0;                              ///< Those that are not cancelled.
  std::ptrdiff_t unrepeatable_ = 0;                        ///< Of those that may still succeed.
};

}  // namespace sakia::impl
