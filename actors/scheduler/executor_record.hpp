// The dispatcher's record of an executor, which its policies read.
#pragma once

#include "actors/scheduler/task.hpp"
#include "executor/occupancy.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

namespace sakia::impl {

struct AssignedAttempt {
  Ticket ticket = 0;
  FunctionIndex first_function = 0;  ///< As it was handed out, before any inline chaining.
  bool holds_place = true;           ///< Under that function's `max_concurrency`.
  Task* task = nullptr;              ///< Null once the attempt is cancelled.
  std::shared_ptr<const Views> views{};
};

struct SuspendedAttempt : AssignedAttempt {
  FunctionIndex function = 0;
  std::uint32_t limit = 1;  ///< That function's `concurrency`.
  Time since;
};

/// An executor, from its first report until its actor's exit.
class ExecutorRecord {
 public:
  /// Null if it is idle, or runs a cancelled attempt.
  [[nodiscard]] Task* running() const { return attempts.empty() ? nullptr : attempts.front().task; }
  /// Whether it takes one of the app's places, which attempts that only wait do not.
  [[nodiscard]] bool is_busy() const {
    return running() != nullptr || (live_suspended_ > 0 && (is_stalled || occupancy_.is_full()));
  }
  [[nodiscard]] const std::map<Ticket, SuspendedAttempt>& suspended() const { return suspended_; }
  /// How many of those are not cancelled.
  [[nodiscard]] std::size_t live_suspended() const { return live_suspended_; }
  [[nodiscard]] const Occupancy& occupancy() const { return occupancy_; }

  /// The running attempt goes on in the background, in `function`, whose `concurrency` is `limit`.
  void suspend_running(FunctionIndex function, std::uint32_t limit);
  /// The attempt stays until it ends, but loses its task.
  void cancel(Ticket ticket);
  // These three remove an attempt.
  AssignedAttempt take_running();
  AssignedAttempt take_suspended(Ticket ticket);
  /// The one that was assigned last. Those in `attempts` go before the suspended ones.
  AssignedAttempt take_newest();

  std::deque<AssignedAttempt> attempts;  ///< Those that are not suspended. The first is running.
  SuspectGroup suspect_group = 0;        ///< Of all its attempts.
  Ticket last_ticket = 0;
  Time running_since;
  Time recall_at = never;         ///< For the attempts that may not have begun.
  Time hedge_at = never;          ///< When the first attempt is late, by `timeout = "auto"`.
  bool awaits_warm = false;       ///< The first is late, and its hedge waits for a warm executor.
  std::uint64_t ended_count = 0;  ///< Of attempts. Only a service counts them.
  bool is_preempted = false;
  bool is_stalled = false;  ///< A suspended attempt keeps it from beginning another.
  bool computes = false;    ///< The last attempt to be suspended is likely to do so.
  bool is_draining = false;
  bool is_stopping = false;
  bool is_dismissed = false;  ///< It is stopping because it is not needed.

 private:
  std::map<Ticket, SuspendedAttempt> suspended_;
  std::size_t live_suspended_ = 0;
  Occupancy occupancy_;
};

using ExecutorMap = std::map<ExecutorId, ExecutorRecord>;

}  // namespace sakia::impl
