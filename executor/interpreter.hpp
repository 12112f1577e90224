#pragma once

#include <sakia/abi.h>

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

namespace sakia::impl {

/// What runs an app's scripts, in the zygote and in its forks. Only their main threads call it.
class Interpreter {
 public:
  virtual ~Interpreter() = default;

  /// Imports a script, for the life of the process. Its entries have no `run` of their own.
  /// Throws `Error`.
  virtual const sakia_module* load(const std::string& path) = 0;
  virtual sakia_status run(const sakia_entry& function, const sakia_attempt& attempt) = 0;
  /// Once, after all imports. As `ForkCheck::find_obstacle`, for what only the interpreter sees.
  /// Throws `Error`.
  virtual std::optional<std::string> finish_loading(bool will_fork) = 0;
  /// Lets the scripts' other threads run during `wait`, which must not throw.
  virtual void while_idle(const std::function<void()>& wait) = 0;
  /// As `fork_bound`.
  virtual pid_t fork() = 0;
  /// Whether a function that has returned can still reach bytes that it was shown.
  [[nodiscard]] virtual bool has_kept_views() const = 0;
};

}  // namespace sakia::impl
