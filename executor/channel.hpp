// The shared memory between the node and one executor. All zeros is its first state.
#pragma once

#include "core/limits.hpp"
#include "executor/ring.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>

namespace sakia::impl {

/// Numbers what the node hands to an executor, from 1. Hops in place keep their first's ticket.
using Ticket = std::uint64_t;

enum class NodeState : std::uint32_t {
  awake,    ///< It will look at the ring unasked.
  napping,  ///< It will look within a millisecond; ring the doorbell only to be served sooner.
  asleep,   ///< Ring the doorbell after any record.
};

enum class ExecutorState : std::uint32_t {
  awake,
  waits_to_read,
  waits_to_write,
};

struct Channel {
  /// The last ticket that the executor began or the node took back. The executor begins a ticket
  /// by moving this from the one before it, and the node takes back the rest by moving it past
  /// them, so each ticket has one fate.
  alignas(cache_line) std::atomic<Ticket> claimed;
  alignas(cache_line) std::atomic<ExecutorState> executor_state;  ///< A futex.
  std::atomic<bool> polls;  ///< It waits for work in an event loop, which a packet wakes.
  alignas(cache_line) std::atomic<NodeState> node_state;
  /// Unless it is awake: it will want the core of the executor that wakes it.
  std::atomic<std::uint32_t> node_lacks_core;
  std::atomic<Ticket> preempted;  ///< It must not continue in place, because other work waits.
  /// The latest attempts that should stop, each at its ticket modulo the size. A function that
  /// computes finds its own here, while the work ring's word of it cannot be read.
  std::array<std::atomic<Ticket>, 64> cancelled;

  Ring<4 * limits::kib> answers;    ///< To the executor.
  Ring<128 * limits::kib> work;     ///< To the executor.
  Ring<256 * limits::kib> records;  ///< To the node.
};

/// Sleeps while the state is `state`, at most for `limit` unless that is null.
inline void sleep_on(Channel& channel, ExecutorState state, const timespec* limit) {
  ::syscall(SYS_futex, &channel.executor_state, FUTEX_WAIT, state, limit, nullptr, 0);
}

/// Whether the executor needs a packet to see the work that was just written.
inline bool must_wake_loop(Channel& channel) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return channel.polls.load(std::memory_order_relaxed) && channel.polls.exchange(false);
}

/// Wakes the executor if it sleeps in `state`. Call it after changing what it waits for.
inline void wake_from(Channel& channel, ExecutorState state) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (channel.executor_state.load(std::memory_order_relaxed) != state ||
      !channel.executor_state.compare_exchange_strong(state, ExecutorState::awake)) {
    return;
  }
  ::syscall(SYS_futex, &channel.executor_state, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

}  // namespace sakia::impl
