#include "cli/cluster/local/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace sakia::impl {

Child::Child(std::vector<std::string> arguments, char** environment, const Fd& output) {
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
  ::posix_spawnattr_setflags(&session, POSIX_SPAWN_SETSID);
  const int error = ::posix_spawn(&pid_, words[0], &files, &session, words.data(), environment);
  ::posix_spawnattr_destroy(&session);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    errno = error;
    throw_errno("cannot start " + arguments[0]);
  }
  // A parent-death signal would come as soon as the calling thread ends.
  ::fcntl(input.get(), F_SETOWN, -pid_);
  ::fcntl(input.get(), F_SETSIG, SIGKILL);
  ::fcntl(input.get(), F_SETFL, O_ASYNC);
}

Child::~Child() {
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

void Child::signal(int number) const { ::kill(pid_, number); }

}  // namespace sakia::impl
