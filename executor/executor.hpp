#pragma once

#include "executor/attempt_host.hpp"
#include "executor/attempt_output.hpp"
#include "executor/node_link.hpp"
#include "executor/process_state.hpp"
#include "executor/segment_cache.hpp"
#include "executor/setup.hpp"

#include <array>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Takes a process through its attempts. Once there is work, the order is `receive`, `begin`, the
/// function and `end`. An attempt that goes on in an event loop or on another thread is
/// **suspended** in between, and the next one may then be received. Any thread may `end` such an
/// attempt; all else belongs to the thread that made this.
class Executor {
 public:
  /// At most one is set.
  struct Received {
    AttemptHost* begun = nullptr;
    AttemptHost* cancelled = nullptr;  ///< A suspended attempt, which should stop.
  };

  /// Tells the node that it is ready, and which functions in Python are `async`. Throws `Error`.
  Executor(const Setup& setup, ChannelFds fds, std::span<const FunctionIndex> async_functions = {});

  void await_work();
  /// For an event loop, in place of `await_work`. If there is none, one of `wake_fds` will be
  /// readable when there is, until `clear_wakes`.
  bool has_work();
  [[nodiscard]] std::array<int, 2> wake_fds() const { return node_.wake_fds(); }
  void clear_wakes();

  Received receive();
  /// Null if the attempt has failed already; it still needs its `end`.
  const sakia_attempt* begin(AttemptHost& host);
  void suspend(AttemptHost& host);
  /// Commits or fails. Returns true if another attempt follows in place, with no `receive`.
  /// If the function can still reach bytes that it was shown, the executor **retires**: it begins
  /// nothing more, and if no other attempt is left, this does not return.
  bool end(AttemptHost& host, sakia_status status, bool has_kept_views = false);

  /// From now on a child that a function forks gets the open buffers, and cannot make calls.
  void allow_forks();
  /// Whether the working folder may have been restored since the last call.
  bool take_restored() { return std::exchange(has_restored_, false); }
  /// The function's `concurrency`.
  [[nodiscard]] std::uint32_t limit_of(FunctionIndex function) const {
    return admission_.limits[function];
  }
  AttemptOutput& output() { return output_; }

 private:
  struct Suspended {
    AttemptHost* host = nullptr;
    Duration earlier_share{};  ///< `cpu_share_` when it was suspended.
  };

  AttemptHost& take_host();
  Received cancel(Ticket ticket);
  /// Lets go of what no attempt needs.
  void unmap_inputs();
  void tidy();
  /// Not while attempts are suspended, since they may rely on their changes.
  void restore_process();
  /// Of the process, since the last call.
  Duration take_cpu_time();
  /// Takes it, and divides it among the suspended attempts. Any of them may have used it.
  void share_cpu_time();

  ProcessState process_;
  const std::thread::id main_thread_ = std::this_thread::get_id();
  bool has_restored_ = false;
  AttemptOutput output_;

  std::mutex mutex_;  ///< For all that follows.
  NodeLink node_;
  SegmentCache segments_;
  SharedBuffers buffers_;
  AttemptAdmission admission_;
  const Attempt::Surroundings surroundings_;
  std::deque<AttemptHost> hosts_;
  std::vector<AttemptHost*> free_hosts_;  ///< The first host is last, if it is among them.
  AttemptHost* running_ = nullptr;        ///< Has begun, and is not suspended.
  std::map<Ticket, Suspended> suspended_;
  Duration cpu_time_{};
  Duration cpu_share_{};  ///< Of an attempt that had been suspended all along.
};

/// Ends an executor that cannot go on.
[[noreturn]] void abandon_executor(const std::exception& error);

}  // namespace sakia::impl
