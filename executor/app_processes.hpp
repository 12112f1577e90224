#pragma once

#include "core/fd.hpp"
#include "core/plan.hpp"
#include "executor/packet.hpp"
#include "executor/sandbox.hpp"
#include "executor/setup.hpp"
#include "executor/zygote_output.hpp"

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

/// Owns an app's launcher, and through it the zygote and the executors. The launcher is
/// started by `exec`, so that no process with threads ever forks.
class AppProcesses {
 public:
  /// Blocks until the launcher runs, but does not wait for the code to load. Throws `Error`.
  AppProcesses(const Launch& launch, const Setup& setup);
  AppProcesses(const AppProcesses&) = delete;
  AppProcesses& operator=(const AppProcesses&) = delete;
  /// Blocks until all the processes are gone. To avoid that, call `end` and wait for `launcher`.
  ~AppProcesses();

  /// Blocks until the code has initialised. Throws `UsageError` with the reason if it does not.
  /// Returns what stands in the way of forking executors, if anything does.
  std::optional<std::string> wait_until_loaded() const;  // NOLINT(modernize-use-nodiscard)

  /// Has the launcher kill all the processes and exit. It does not wait.
  void end() const;
  /// The launcher's pidfd. It is readable once the processes are gone.
  [[nodiscard]] const Fd& launcher() const { return launcher_; }

  /// Carries `Packet`s to and from the zygote.
  [[nodiscard]] int socket() const { return socket_.get(); }
  /// The next packet on that socket, with no secret in its text. None at its end.
  [[nodiscard]] std::optional<Packet> receive() const;

 private:
  void reap() const;

  SecretsPtr secrets_;
  std::optional<ZygoteOutput> output_;
  Fd socket_;
  pid_t pid_ = -1;
  Fd launcher_;
};

/// Starts an app's processes, and waits as `wait_until_loaded` does. If its executors cannot be
/// forks, it logs why, notes that in `setup`, and starts the processes anew.
std::shared_ptr<AppProcesses> start_app_processes(const Launch& launch, Setup& setup);

/// Logs why an app's executors are not forked. `obstacle` is the text of `unforkable`.
void log_slower_starts(const Setup& setup, const std::string& obstacle);

/// With no sandbox.
Launch plain_launch(const Plan& plan);

/// Why there is no zygote, given its last packet or the end of its socket.
std::string describe_loss(const std::optional<Packet>& last);

/// Why a zygote that has not loaded within `limits::initialiser_time` is given up.
std::string describe_slow_initialiser();

}  // namespace sakia::impl
