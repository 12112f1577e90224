#pragma once

#include "core/fd.hpp"
#include "executor/packet.hpp"

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>

namespace sakia::impl {

/// A zygote's children that become executors by `exec`, and load the code themselves. Each starts
/// with the descriptors of a launcher, but its socket leads to the zygote. It answers `loaded` or
/// `refused`, and then reads one `spawn`.
class ExecChildren {
 public:
  /// Forks one. There `execute` calls `exec`, or throws why it could not. Throws `Error`.
  pid_t start(const std::function<void()>& execute);
  /// Blocks until it has answered. Gives none if it has ended instead.
  [[nodiscard]] std::optional<Packet> await_answer(pid_t child) const;
  /// Makes it that executor, and does not wait for it. Returns false if it has ended.
  bool hand_over(pid_t child, const Packet& spawn) const;
  /// Gives the cause of any child's end.
  std::string forget(pid_t child, int status);

 private:
  std::map<pid_t, Fd> sockets_;
};

}  // namespace sakia::impl
