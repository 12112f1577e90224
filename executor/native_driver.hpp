#pragma once

#include "executor/code.hpp"
#include "executor/executor.hpp"
#include "executor/function_threads.hpp"

#include <optional>

namespace sakia::impl {

/// The main thread of an executor of C++ and Python. It runs a plain function itself, an `async`
/// one on the interpreter's event loop, and one with a `concurrency` above 1 on another thread.
class NativeDriver {
 public:
  /// The `main` of such an executor. It runs until it is killed.
  [[noreturn]] static void run(const Setup& setup, const Code& code, ChannelFds fds);

 private:
  NativeDriver(const Setup& setup, const Code& code, ChannelFds fds);

  Executor::Received await_message();
  /// These return true if another attempt follows in place.
  bool run_attempt(AttemptHost& host);
  bool run_on_loop(AttemptHost& host, const sakia_attempt& attempt);
  void run_on_thread(AttemptHost& host, const sakia_attempt& attempt);
  /// From any thread. It ends the process if it fails.
  bool end(AttemptHost& host, Code::Outcome outcome) noexcept;

  const Setup& setup_;
  const Code& code_;
  Executor executor_;
  std::optional<FunctionThreads> threads_;
  const AttemptHost* starting_ = nullptr;       ///< Its coroutine takes its first step.
  std::optional<Code::Outcome> early_outcome_;  ///< Of that one, if it has not had to wait.
};

}  // namespace sakia::impl
