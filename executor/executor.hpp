#pragma once

#include "executor/attempt.hpp"
#include "executor/code.hpp"
#include "executor/node_link.hpp"
#include "executor/process_state.hpp"
#include "executor/segment_cache.hpp"
#include "executor/setup.hpp"

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// Takes a process through its attempts, one at a time, and is the `sakia_host` of their calls.
/// Once there is work, the order is `receive`, `begin`, the function and `end`.
class Executor {
 public:
  /// Tells the node that it is ready. Throws `Error`.
  Executor(const Setup& setup, ChannelFds fds);

  /// Waits for work, for a second at most. `receive` waits on.
  void await_work();
  /// For an event loop, in place of `await_work`. If there is none, `socket` will be readable when
  /// there is.
  bool has_work();
  [[nodiscard]] int socket() const { return node_.socket(); }

  /// Returns false if the node has taken the work back.
  bool receive();
  /// Gives none if the attempt has failed already; it still needs its `end`.
  std::optional<sakia_attempt> begin();
  /// Commits or fails. Returns true if another attempt follows in place, with no `receive`.
  bool end(sakia_status status);
  /// As `end`, for a process that must never be shown other objects.
  [[noreturn]] void retire(sakia_status status);

  /// From now on a child that a function forks gets the open buffers, and cannot make calls.
  void allow_forks();
  /// Whether such a child can still write to a buffer. If so, the executor must retire.
  [[nodiscard]] bool shares_buffers() {
    if (!has_forked_) return false;
    const std::lock_guard lock{mutex_};
    return attempt_.buffers().are_shared();
  }
  /// Ends such a child, whose function has ended with that status.
  [[noreturn]] void end_child(sakia_status status) const;

  /// Whether the working folder may have been restored since the last call.
  bool take_restored() { return std::exchange(has_restored_, false); }

  [[nodiscard]] FunctionIndex function() const { return attempt_.function(); }
  /// The file behind bytes that the attempt was given, for a mapping of its own. Throws `Error`.
  std::optional<SegmentCache::Place> open_file(const char* bytes) {
    return attempt_.open_file(bytes);
  }

 private:
  static const sakia_calls calls;

  static Executor& of(sakia_host* host) { return *reinterpret_cast<Executor*>(host); }
  sakia_host* host() { return reinterpret_cast<sakia_host*>(this); }

  /// Makes one of the function's calls. `call` may return whether it found something.
  template <class Call>
  static sakia_status guarded(sakia_host* host, Call call) noexcept;
  static sakia_status send(sakia_host* host, sakia_bytes bucket, const sakia_object* object,
                           int persist, std::int64_t delay);
  template <auto Find>
  static sakia_status look_up(sakia_host* host, sakia_bytes bucket, sakia_bytes key,
                              sakia_object* found);
  std::string_view text(sakia_text which);

  ProcessState process_;
  bool has_restored_ = false;
  std::atomic<bool> has_forked_{false};
  NodeLink node_;
  SegmentCache segments_;
  Attempt attempt_;
  Duration started_{};
  std::mutex mutex_;                    ///< For functions with threads.
  std::optional<std::string> refusal_;  ///< Why a call failed; catching that does not undo it.
  std::string cause_;                   ///< Why the function says that it failed.
};

/// The `main` of an executor of C++ and Python. It runs until it is killed.
[[noreturn]] void run_executor(const Setup& setup, const Code& code, ChannelFds fds);

/// Ends an executor that cannot go on.
[[noreturn]] void abandon_executor(const std::exception& error);

}  // namespace sakia::impl
