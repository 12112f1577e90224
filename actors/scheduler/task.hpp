// The dispatcher's records of invocations and executors, which its policies read.
#pragma once

#include "actors/attempts.hpp"
#include "actors/scheduler/snapshot_read_gate.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/recycled.hpp"
#include "executor/executor_kind.hpp"
#include "executor/occupancy.hpp"

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list_hook.hpp>

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

namespace sakia::impl {

/// An app has executors of two kinds.
enum PoolIndex : std::uint8_t { native_pool, javascript_pool };

constexpr PoolIndex pool_of(ExecutorId executor) {
  return runs_javascript(executor) ? javascript_pool : native_pool;
}

/// Tasks that were in an executor when it died, and now share one only with each other. 0 is none.
using SuspectGroup = std::uint64_t;

/// An unfinished invocation. It `is_linked()` while it is in the `ReadyQueue`.
struct Task : boost::intrusive::list_base_hook<> {
  struct Assigned {
    ExecutorId executor;
    Ticket ticket;
  };

  [[nodiscard]] InvocationKey key() const { return place->first; }
  [[nodiscard]] FunctionIndex function() const { return invocation->function; }
  /// Whether nothing would be forgotten if it moved to another node.
  [[nodiscard]] bool is_untried() const { return attempts == 0 && suspect_group == 0; }

  InvocationPtr invocation;
  std::uint32_t attempts = 0;                             ///< Handed out so far.
  boost::container::small_vector<Assigned, 1> executors;  ///< That have an attempt of it.
  bool is_hedge = false;  ///< It is queued to run beside another attempt.
  Time queued_at;         ///< For its first attempt.
  SuspectGroup suspect_group = 0;
  /// Only if its function has collections.
  std::unique_ptr<SnapshotReadGate::ReadTicket> read_ticket;

  RecycledMap<InvocationKey, Task>::iterator place;             ///< In the `TaskMap`.
  std::optional<std::multimap<Time, Task*>::iterator> backoff;  ///< In the `RetryPolicy`.
};

using TaskMap = RecycledMap<InvocationKey, Task>;

struct AssignedAttempt {
  Ticket ticket = 0;
  FunctionIndex first_function = 0;  ///< As it was handed out, before any inline chaining.
  bool holds_place = true;           ///< Under that function's `max_concurrency`.
  Task* task = nullptr;              ///< Null once the attempt is cancelled.
  std::shared_ptr<const Views> views{};
};

struct SuspendedAttempt : AssignedAttempt {
  FunctionIndex function = 0;
  Time since;
};

/// An executor, from its first report until its actor's exit.
struct ExecutorRecord {
  /// Null if it is idle, or runs a cancelled attempt.
  [[nodiscard]] Task* running() const { return attempts.empty() ? nullptr : attempts.front().task; }
  /// Whether it takes one of the app's places, which attempts that only wait do not.
  [[nodiscard]] bool is_busy() const {
    return running() != nullptr || (live_suspended > 0 && (is_stalled || occupancy.is_full()));
  }

  std::deque<AssignedAttempt> attempts;  ///< The first is running.
  std::map<Ticket, SuspendedAttempt> suspended;
  std::size_t live_suspended = 0;  ///< Those that are not cancelled.
  Occupancy occupancy;
  SuspectGroup suspect_group = 0;  ///< Of all its attempts.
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
};

using ExecutorMap = std::map<ExecutorId, ExecutorRecord>;

}  // namespace sakia::impl
