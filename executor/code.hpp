#pragma once

#include <sakia/abi.h>
#include "executor/interpreter.hpp"
#include "executor/setup.hpp"

#include <vector>

namespace sakia::impl {

/// An app's code but for its JavaScript, loaded for the life of the process.
class Code {
 public:
  /// Throws `Error` if a library cannot be used or a function is missing. `interpreter` is null
  /// for an app with no scripts.
  Code(const Setup& setup, const sakia_module* own_functions, Interpreter* interpreter);

  /// Runs each `SAKIA_INIT` of the modules in use. Throws `Error` if one fails.
  void initialise() const;

  [[nodiscard]] sakia_status run(FunctionIndex function, const sakia_attempt& attempt) const {
    const sakia_entry& entry = *functions_[function];
    return entry.run != nullptr ? entry.run(&attempt) : interpreter_->run(entry, attempt);
  }

  /// As `fork_bound`.
  [[nodiscard]] pid_t fork() const;
  /// If so, this process must never be shown other objects.
  [[nodiscard]] bool has_kept_views() const {
    return interpreter_ != nullptr && interpreter_->has_kept_views();
  }

 private:
  Interpreter* interpreter_;
  std::vector<const sakia_module*> modules_;
  std::vector<const sakia_entry*> functions_;
};

}  // namespace sakia::impl
