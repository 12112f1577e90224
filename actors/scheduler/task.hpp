// The dispatcher's record of an invocation, which its policies read.
#pragma once

#include "actors/attempts.hpp"
#include "actors/scheduler/snapshot_read_gate.hpp"
#include "buckets/work.hpp"
#include "core/clock.hpp"
#include "core/ids.hpp"
#include "core/recycled.hpp"
#include "executor/executor_kind.hpp"

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list_hook.hpp>

#include <cstdint>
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
  /// Whether it may leave the queue for another node. A retry stays with its node, unless it holds
  /// the one permit of its function's rate, for which all the others wait. A piece of a source's
  /// batch may come with attempts that no node has made.
  [[nodiscard]] bool may_move() const {
    return has_rate ? executors.empty() : attempts == invocation->attempts && suspect_group == 0;
  }

  InvocationPtr invocation;
  std::uint32_t attempts = 0;                             ///< Handed out so far.
  boost::container::small_vector<Assigned, 1> executors;  ///< That have an attempt of it.
  bool is_hedge = false;  ///< It is queued to run beside another attempt.
  bool has_rate = false;
  Time queued_at;  ///< For its first attempt.
  SuspectGroup suspect_group = 0;
  /// Only if its function has collections.
  std::unique_ptr<SnapshotReadGate::ReadTicket> read_ticket;

  RecycledMap<InvocationKey, Task>::iterator place;             ///< In the `TaskMap`.
  std::optional<std::multimap<Time, Task*>::iterator> backoff;  ///< In the `RetryPolicy`.
};

using TaskMap = RecycledMap<InvocationKey, Task>;

}  // namespace sakia::impl
