#include "executor/zygote.hpp"

#include "core/text.hpp"
#include "executor/code.hpp"
#include "executor/executor.hpp"
#include "executor/executor_kind.hpp"
#include "executor/javascript.hpp"
#include "executor/launcher.hpp"
#include "executor/output_watch.hpp"
#include "executor/packet.hpp"
#include "executor/processes.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <map>
#include <optional>

namespace sakia::impl {
namespace {

class Zygote {
 public:
  Zygote(int socket, const Setup& setup, const Code& code, const sigset_t& child_signal,
         Fd setup_file)
      : socket_{socket},
        setup_{setup},
        code_{code},
        child_signal_{child_signal},
        deaths_{checked_fd(::signalfd(-1, &child_signal, SFD_CLOEXEC), "cannot watch children")} {
    if (!setup.node.empty()) spare_.emplace(setup, std::move(setup_file));
  }

  /// Returns when the node has gone.
  void serve() {
    for (;;) {
      std::array<pollfd, 2> events{{{socket_, POLLIN, 0}, {deaths_.get(), POLLIN, 0}}};
      ::poll(events.data(), events.size(), spare_ ? spare_->tend() : -1);
      if (events[1].revents != 0) reap();
      if (events[0].revents == 0) continue;
      auto request = receive_packet(socket_);
      if (!request) return;
      spawn(*request);
    }
  }

 private:
  void spawn(Packet& request) {
    try {
      if (request.fds.size() != 3) throw Error{"too many open files"};
      const pid_t pid =
          runs_javascript(request.executor) ? spare_.value().employ(request) : code_.fork();
      if (pid < 0) throw_errno("cannot fork");
      if (pid == 0) become_executor(request.fds);
      executors_[pid] = request.executor;
      send_packet(socket_, {Packet::Kind::spawned, request.executor}, {open_process(pid).get()});
    } catch (const Error& error) {
      send_packet(socket_, {Packet::Kind::ended, request.executor, error.what()});
    }
  }

  [[noreturn]] void become_executor(std::vector<Fd>& fds) {
    ::close(socket_);
    deaths_ = Fd{};
    spare_.reset();
    ::setsid();
    ::prctl(PR_SET_NAME, "sakia-executor");
    ::pthread_sigmask(SIG_UNBLOCK, &child_signal_, nullptr);
    run_executor(setup_, code_, {std::move(fds[0]), std::move(fds[1]), std::move(fds[2])});
  }

  void reap() {
    signalfd_siginfo signal{};
    if (::read(deaths_.get(), &signal, sizeof signal) < 0) return;
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      std::erase(from_initialiser_, pid);
      if (!is_own(pid)) continue;
      const auto executor = executors_.extract(pid);
      const std::string cause = spare_ ? spare_->forget(pid, status) : describe_end(status);
      kill_children([this](pid_t child) { return is_stray(child); });
      if (executor) send_packet(socket_, {Packet::Kind::ended, executor.mapped(), cause});
    }
  }

  [[nodiscard]] bool is_own(pid_t child) const {
    return executors_.contains(child) || (spare_ && spare_->pid() == child);
  }

  /// Each executor leads a session, which tells whose an adopted orphan is.
  [[nodiscard]] bool is_stray(pid_t child) const {
    return !is_own(child) && !is_own(::getsid(child)) &&
           std::count(from_initialiser_.begin(), from_initialiser_.end(), child) == 0;
  }

  int socket_;
  const Setup& setup_;
  const Code& code_;
  sigset_t child_signal_;
  Fd deaths_;
  std::vector<pid_t> from_initialiser_ = children();
  std::map<pid_t, ExecutorId> executors_;
  std::optional<NodeSpare> spare_;  ///< If the app has JavaScript.
};

}  // namespace

void enter_folder(const Setup& setup) {
  if (!setup.folder.empty() && ::chdir(setup.folder.c_str()) != 0) {
    throw_errno("cannot enter " + quote(setup.folder));
  }
}

void run_zygote(int socket, const Setup& setup, const sakia_module* own_functions,
                Interpreter* interpreter) {
  try {
    Fd setup_file{launcher_setup_fd};
    ::fcntl(setup_file.get(), F_SETFD, FD_CLOEXEC);
    ::fcntl(socket, F_SETFD, FD_CLOEXEC);
    ::prctl(PR_SET_NAME, "sakia-zygote");
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (setup.logs_output) {
      unbuffer_standard_streams();
    } else {
      std::setvbuf(stdout, nullptr, _IOLBF, 0);
    }
    // Before any user code runs, so that threads which it starts leave the signal to us.
    sigset_t child_signal;
    ::sigemptyset(&child_signal);
    ::sigaddset(&child_signal, SIGCHLD);
    ::pthread_sigmask(SIG_BLOCK, &child_signal, nullptr);
    enter_folder(setup);

    const Code code{setup, own_functions, interpreter};
    if (!setup.only_check) code.initialise();
    std::fflush(nullptr);
    std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, children would end unnoticed.
    Zygote zygote{socket, setup, code, child_signal, std::move(setup_file)};
    send_packet(socket, {Packet::Kind::loaded});
    zygote.serve();
  } catch (const std::exception& error) {
    send_packet(socket, {.kind = Packet::Kind::refused, .text = error.what()});
  }
  ::_exit(0);
}

}  // namespace sakia::impl
