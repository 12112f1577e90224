#include "core/subprocess.hpp"

#include "core/fd.hpp"
#include "core/limits.hpp"
#include "core/threads.hpp"
#include "core/units.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace sakia::impl {
namespace {

struct Pipe {
  Fd reader;
  Fd writer;
};

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  return {Fd{ends[0]}, Fd{ends[1]}};
}

/// Starts it as the leader of a new process group, which inherits `lifeline`.
pid_t spawn_command(const Subprocess& command, int output, int lifeline) {
  std::vector<std::string> environment{"TMPDIR=" + command.scratch.string()};
  environment.insert(environment.end(), command.variables.begin(), command.variables.end());
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view{*entry}.starts_with("TMPDIR=")) environment.emplace_back(*entry);
  }

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, lifeline, lifeline);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addchdir_np(&actions, command.folder.c_str());
  return spawn(command.arguments, environment, actions, POSIX_SPAWN_SETPGROUP);
}

/// Has the kernel kill `group` when the pipe loses its writer. A parent-death signal would reach
/// only a compiler's driver, and not the programs that it starts.
void kill_on_hangup(int reader, pid_t group) {
  ::fcntl(reader, F_SETSIG, SIGKILL);
  ::fcntl(reader, F_SETOWN, -group);
  ::fcntl(reader, F_SETFL, O_ASYNC);
}

/// Returns false if the time ran out first.
bool read_to_end(int fd, Duration time_limit, std::string& output) {
  const auto deadline = std::chrono::steady_clock::now() + time_limit;
  std::array<char, 4 * limits::kib> part{};
  while (true) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    if (left.count() <= 0) return false;
    pollfd readable{.fd = fd, .events = POLLIN};
    if (::poll(&readable, 1, static_cast<int>(left.count())) <= 0) continue;
    const ssize_t size = ::read(fd, part.data(), part.size());
    if (size == 0) return true;
    if (size < 0 || output.size() >= limits::mib) continue;
    output.append(part.data(), static_cast<std::size_t>(size));
    if (output.size() >= limits::mib) output += "\n[the rest is left out]\n";
  }
}

}  // namespace

std::vector<char*> pointers_to(const std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (std::size_t i = 0; i < texts.size(); ++i) pointers[i] = const_cast<char*>(texts[i].c_str());
  return pointers;
}

pid_t spawn(const std::vector<std::string>& arguments, const std::vector<std::string>& environment,
            posix_spawn_file_actions_t& files, int flags) {
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(
      &attributes, static_cast<short>(flags | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF));

  pid_t child = 0;
  const int error = ::posix_spawn(&child, arguments[0].c_str(), &files, &attributes,
                                  pointers_to(arguments).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw_start_failure(arguments[0], error);
  return child;
}

CommandResult run_command(const Subprocess& command) {
  Pipe output = make_pipe();
  const Pipe lifeline = make_pipe();
  const pid_t child = spawn_command(command, output.writer.get(), lifeline.reader.get());
  kill_on_hangup(lifeline.reader.get(), child);
  output.writer = Fd{};

  CommandResult result;
  const bool in_time = read_to_end(output.reader.get(), command.time_limit, result.output);
  if (!in_time) ::kill(-child, SIGKILL);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw_errno("cannot wait for " + command.arguments[0]);
  }
  if (!in_time) {
    result.failure = "did not end within " + format_duration(command.time_limit);
  } else if (WIFSIGNALED(status)) {
    result.failure = "was killed by signal " + std::to_string(WTERMSIG(status));
  } else if (WEXITSTATUS(status) != 0) {
    result.failure = "exited with status " + std::to_string(WEXITSTATUS(status));
  }
  return result;
}

}  // namespace sakia::impl
