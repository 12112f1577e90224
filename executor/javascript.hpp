// The zygote's side of JavaScript. executor/javascript/native/module.cpp is the other.
#pragma once

#include "executor/exec_children.hpp"
#include "executor/packet.hpp"
#include "executor/setup.hpp"

#include <sys/types.h>

#include <optional>

namespace sakia::impl {

/// Node.js cannot fork, so a zygote keeps a process that has loaded the code and waits for an
/// executor's descriptors.
class NodeSpare {
 public:
  /// Returns once the first has loaded the code. Throws `Error` with the reason if it does not.
  NodeSpare(const Setup& setup, ExecChildren& children);

  /// Makes the spare that executor, or else a new process, and does not wait for it. Throws
  /// `Error`.
  pid_t start_executor(const Packet& spawn);
  /// Starts the next spare if it is due. Returns the milliseconds until it is, or -1.
  int replenish();
  /// Call it when a child ends. A spare that ends is replaced only after the next `start_executor`.
  void forget(pid_t child) {
    if (spare_ == child) spare_.reset();
  }

  [[nodiscard]] std::optional<pid_t> pid() const { return spare_; }

 private:
  pid_t start();

  const Setup& setup_;
  ExecChildren& children_;
  std::optional<pid_t> spare_;
  std::optional<Duration> due_;  ///< An uptime.
};

}  // namespace sakia::impl
