// The zygote's side of JavaScript. javascript/native/module.cpp is the other.
#pragma once

#include "core/fd.hpp"
#include "executor/packet.hpp"
#include "executor/setup.hpp"

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>

namespace sakia::impl {

/// Node.js cannot fork, so a zygote keeps a process that has loaded the code and waits for an
/// executor's descriptors. It starts with those of a launcher, but its socket leads to the zygote.
class NodeSpare {
 public:
  /// Returns once the first has loaded the code. Throws `Error` with the reason if it does not.
  NodeSpare(const Setup& setup, Fd setup_file);

  /// Makes the spare that executor, or else a new process, and does not wait for it. Throws
  /// `Error`.
  pid_t employ(const Packet& spawn);
  /// Starts the next spare if it is due. Returns the milliseconds until it is, or -1.
  int tend();
  /// Gives the cause of a child's end. A spare that ends is replaced only after the next `employ`.
  std::string forget(pid_t child, int status);

  [[nodiscard]] std::optional<pid_t> pid() const { return spare_; }

 private:
  pid_t start();
  [[noreturn]] void execute(int socket) const;
  [[nodiscard]] bool hand_over(pid_t process, const Packet& spawn) const;

  const Setup& setup_;
  Fd setup_file_;
  std::optional<pid_t> spare_;
  std::optional<Duration> due_;  ///< An uptime.
  std::map<pid_t, Fd> sockets_;  ///< Of the spare and of former ones.
};

}  // namespace sakia::impl
