#pragma once

#include <sakia/abi.h>
#include "executor/channel.hpp"

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>

namespace sakia::impl {

class Executor;

/// What runs an app's scripts, in the zygote and in its forks. Only their main threads call it,
/// except for `run`.
class Interpreter {
 public:
  struct Outcome {
    sakia_status status = SAKIA_OK;
    bool has_kept_views = false;  ///< The function can still reach bytes that it was shown.
  };

  virtual ~Interpreter() = default;

  /// Imports a script, for the life of the process. Its entries have no `run` of their own.
  /// Throws `Error`.
  virtual const sakia_module* load(const std::string& path) = 0;
  /// In an executor, before its first attempt.
  virtual void attach(Executor& executor) = 0;
  /// `ticket` is 0 on the main thread.
  virtual Outcome run(const sakia_entry& function, const sakia_attempt& attempt, Ticket ticket) = 0;

  [[nodiscard]] virtual bool is_async(const sakia_entry& function) const = 0;
  /// Runs such a function on the event loop, until it first waits. `on_end` is called within this,
  /// or within a later `start` or `run_loop`. Until then `slot` names the attempt. These three
  /// throw `Error`.
  virtual void start(const sakia_entry& function, const sakia_attempt& attempt, std::size_t slot,
                     Ticket ticket, std::function<void(Outcome)> on_end) = 0;
  virtual void cancel(std::size_t slot) = 0;
  /// Until the executor may have work.
  virtual void run_loop() = 0;
  /// Whether a function has needed the loop. It then runs whenever the executor is idle.
  [[nodiscard]] virtual bool has_loop() const = 0;

  /// Once, after all imports. As `ForkCheck::find_obstacle`, for what only the interpreter sees.
  /// Throws `Error`.
  virtual std::optional<std::string> finish_loading(bool will_fork) = 0;
  /// Lets the scripts' other threads run during `wait`, which must not throw.
  virtual void while_idle(const std::function<void()>& wait) = 0;
  /// As `fork_bound`.
  virtual pid_t fork() = 0;
};

}  // namespace sakia::impl
