#pragma once

#include <sakia/abi.h>
#include "executor/interpreter.hpp"
#include "executor/setup.hpp"

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace sakia::impl {

/// Null if the library has no functions. Throws `Error` if it cannot be used.
const sakia_module* load_library(const std::string& path);

/// Runs an entry that may only call `explain`, which sets `said`. Returns whether it succeeded.
bool run_outside_attempt(const sakia_entry& entry, std::string& said);

/// An app's code but for its JavaScript, loaded for the life of the process.
class Code {
 public:
  using Outcome = Interpreter::Outcome;

  /// Throws `Error` if a library cannot be used or a function is missing. `interpreter` is null
  /// for an app with no scripts.
  Code(const Setup& setup, const sakia_module* own_functions, Interpreter* interpreter);

  /// Runs each `SAKIA_INIT` of the modules in use. Throws `Error` if one fails. Returns what
  /// `ForkCheck::find_obstacle` would, for what only the loading of the code shows.
  std::optional<std::string> initialise(bool will_fork);

  /// Null for an app with no scripts.
  [[nodiscard]] Interpreter* interpreter() const { return interpreter_; }
  [[nodiscard]] bool is_async(FunctionIndex function) const {
    const sakia_entry* entry = functions_[function];
    return entry != nullptr && entry->run == nullptr && interpreter_->is_async(*entry);
  }
  [[nodiscard]] std::vector<FunctionIndex> async_functions() const;

  /// These two are as those of `Interpreter`.
  [[nodiscard]] Outcome run(FunctionIndex function, const sakia_attempt& attempt,
                            Ticket ticket) const {
    const sakia_entry& entry = *functions_[function];
    if (entry.run != nullptr) return {entry.run(&attempt)};
    return interpreter_->run(entry, attempt, ticket);
  }
  void start(FunctionIndex function, const sakia_attempt& attempt, std::size_t slot, Ticket ticket,
             std::function<void(Outcome)> on_end) const {
    interpreter_->start(*functions_[function], attempt, slot, ticket, std::move(on_end));
  }

  /// Calls `wait`, which must not throw, and lets the code's other threads run meanwhile.
  template <class Wait>
  void while_idle(Wait wait) const {
    if (interpreter_ == nullptr) return wait();
    interpreter_->while_idle(std::ref(wait));
  }

  /// As `fork_bound`.
  [[nodiscard]] pid_t fork() const;

 private:
  /// Runs a step of the app's C++ outside any attempt.
  template <class Step>
  void run_watched(Step step);

  Interpreter* interpreter_;
  std::vector<const sakia_module*> modules_;
  std::vector<const sakia_entry*> functions_;
  bool drew_random_bytes_ = false;
};

}  // namespace sakia::impl
