#pragma once

#include <sakia/time.hpp>
#include "core/fd.hpp"

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// A program that is killed, with its process group, along with this object, or with this process
/// however that ends. It has a session of its own, so Ctrl-C does not reach it.
class Child {
 public:
  /// The first argument is the program's path. `output` takes standard output and error. A
  /// program that must clean up after itself is killed with its own `kill_signal`. Throws `Error`.
  Child(std::vector<std::string> arguments, char** environment, const Fd& output,
        int kill_signal = SIGKILL);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// None while it runs; 128 more than the number of a signal that ended it. It does not block.
  [[nodiscard]] std::optional<int> exit_status() const;
  /// As `exit_status`, but waits up to `limit` for the end.
  [[nodiscard]] std::optional<int> await_exit(Duration limit) const;
  void signal(int number) const;

 private:
  const int kill_signal_;
  pid_t pid_ = 0;  ///< Never reaped before the destructor, so no other process can have it.
  Fd lifeline_;    ///< The kernel kills the child when this closes.
};

}  // namespace sakia::impl
