#include "cli/cluster/local/child.hpp"

#include "core/clock.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

namespace sakia::impl {

Child::Child(std::vector<std::string> arguments, char** environment, const Fd& output,
             int kill_signal)
    : kill_signal_{kill_signal} {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const Fd input{ends[0]};
  lifeline_ = Fd{ends[1]};

  std::vector<char*> words;
  words.reserve(arguments.size() + 1);
  for (std::string& word : arguments) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    ::posix_spawn_file_actions_adddup2(&files, output.get(), stream);
  }
  posix_spawnattr_t session;
  ::posix_spawnattr_init(&session);
  sigset_t heeded;  // A shell's background job ignores SIGQUIT, and would pass that on.
  ::sigemptyset(&heeded);
  ::sigaddset(&heeded, SIGQUIT);
  ::posix_spawnattr_setsigdefault(&session, &heeded);
  ::posix_spawnattr_setflags(&session, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
  const int error = ::posix_spawn(&pid_, words[0], &files, &session, words.data(), environment);
  ::posix_spawnattr_destroy(&session);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    errno = error;
    throw_errno("cannot start " + arguments[0]);
  }
  // A parent-death signal would come as soon as the calling thread ends.
  ::fcntl(input.get(), F_SETOWN, -pid_);
  ::fcntl(input.get(), F_SETSIG, kill_signal);
  ::fcntl(input.get(), F_SETFL, O_ASYNC);
}

Child::~Child() {
  if (kill_signal_ != SIGKILL) {
    for (const int number : {kill_signal_, SIGCONT}) ::kill(-pid_, number);
    // PostgreSQL gives its own children 5 s.
    static_cast<void>(await_exit(std::chrono::seconds{15}));
  }
  ::kill(-pid_, SIGKILL);
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<int> Child::exit_status() const {
  siginfo_t end{};
  ::waitid(P_PID, pid_, &end, WEXITED | WNOHANG | WNOWAIT);
  if (end.si_pid == 0) return std::nullopt;
  return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

std::optional<int> Child::await_exit(Duration limit) const {
  for (const Duration deadline = uptime() + limit; !exit_status() && uptime() < deadline;) {
    std::this_thread::sleep_for(std::chrono::milliseconds{2});
  }
  return exit_status();
}

void Child::signal(int number) const { ::kill(pid_, number); }

}  // namespace sakia::impl
