#include "executor/processes.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

namespace sakia::impl {
namespace {

bool is_fork_by_app = false;

std::uint64_t ticks_of_tree(const std::string& pid) {
  const std::filesystem::path folder = "/proc/" + pid;
  std::string status;
  std::getline(std::ifstream{folder / "stat"}, status, '\0');
  // After the name come eleven fields, and then its own times and those of reaped children.
  std::istringstream fields{status.substr(status.rfind(')') + 1)};
  std::string skipped;
  for (int i = 0; i < 11; ++i) fields >> skipped;
  std::uint64_t ticks = 0;
  for (std::uint64_t i = 0, part = 0; i < 4 && fields >> part; ++i) ticks += part;
  std::error_code gone;
  for (std::filesystem::directory_iterator thread{folder / "task", gone}, end; thread != end;
       thread.increment(gone)) {
    std::ifstream list{thread->path() / "children"};
    for (std::string child; list >> child;) ticks += ticks_of_tree(child);
  }
  return ticks;
}

}  // namespace

Duration cpu_time_of(const Fd& process) {
  std::ifstream facts{"/proc/self/fdinfo/" + std::to_string(process.get())};
  std::string word;
  while (facts >> word && word != "Pid:") {
  }
  if (!(facts >> word)) return {};
  return Duration{std::chrono::seconds{1}} / ::sysconf(_SC_CLK_TCK) * ticks_of_tree(word);
}

Fd open_process(pid_t pid) {
  return checked_fd(::syscall(SYS_pidfd_open, pid, 0), "cannot watch a process");
}

void kill_process(const Fd& process) {
  ::syscall(SYS_pidfd_send_signal, process.get(), SIGKILL, nullptr, 0);
}

bool is_readable(int fd) {
  pollfd asked{fd, POLLIN, 0};
  return ::poll(&asked, 1, 0) > 0;
}

pid_t fork_bound() {
  std::fflush(nullptr);  // Or the child would print it again.
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child == 0) {
    is_fork_by_app = false;
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != parent) ::_exit(1);
  }
  return child;
}

void watch_forks() {
  ::pthread_atfork(nullptr, nullptr, [] { is_fork_by_app = true; });
}

bool is_forked_child() { return is_fork_by_app; }

void end_forked_child(const std::string& failure) {
  if (!failure.empty()) std::fprintf(stderr, "a forked child failed: %s\n", failure.c_str());
  std::fflush(nullptr);
  ::_exit(failure.empty() ? 0 : 1);
}

std::vector<pid_t> children() {
  std::ifstream list{"/proc/thread-self/children"};
  return {std::istream_iterator<pid_t>{list}, std::istream_iterator<pid_t>{}};
}

void kill_children(const std::function<bool(pid_t)>& doomed) {
  for (;;) {
    std::vector<pid_t> killed = children();
    std::erase_if(killed, [&](pid_t pid) { return !doomed(pid) || ::kill(pid, SIGKILL) != 0; });
    if (killed.empty()) return;
    for (const pid_t pid : killed) TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
  }
}

std::string describe_end(int status) {
  if (!WIFSIGNALED(status)) return "exited with status " + std::to_string(WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  if (signal == SIGKILL) return "was killed by SIGKILL";
  const char* name = ::sigabbrev_np(signal);
  return "crashed with " +
         (name != nullptr ? std::string{"SIG"} + name : "signal " + std::to_string(signal));
}

}  // namespace sakia::impl
