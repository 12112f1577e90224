#include "executor/zygote.hpp"

#include "core/text.hpp"
#include "core/threads.hpp"
#include "executor/code.hpp"
#include "executor/exec_children.hpp"
#include "executor/executor_kind.hpp"
#include "executor/fork_check.hpp"
#include "executor/javascript.hpp"
#include "executor/native_driver.hpp"
#include "executor/output_watch.hpp"
#include "executor/packet.hpp"
#include "executor/process_start.hpp"
#include "executor/processes.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <map>
#include <optional>

namespace sakia::impl {
namespace {

/// Becomes the executor that `spawn` names.
[[noreturn]] void become_executor(const Setup& setup, const Code& code, Packet& spawn) {
  ::close(launcher_socket_fd);
  ::close(launcher_setup_fd);
  ::prctl(PR_SET_NAME, "sakia-executor");
  auto& fds = spawn.fds;
  NativeDriver::run(setup, code, {std::move(fds[0]), std::move(fds[1]), std::move(fds[2])});
}

class Zygote {
 public:
  /// With no `code`, each executor is a new process.
  Zygote(const Setup& setup, const Code* code) : setup_{setup}, code_{code} {
    sigset_t child_signal;
    ::sigemptyset(&child_signal);
    ::sigaddset(&child_signal, SIGCHLD);
    ::pthread_sigmask(SIG_BLOCK, &child_signal, &initial_mask_);
    const struct sigaction by_default {};  // If it were ignored, children would end unnoticed.
    ::sigaction(SIGCHLD, &by_default, &initial_action_);
    deaths_ = checked_fd(::signalfd(-1, &child_signal, SFD_CLOEXEC), "cannot watch children");
    if (!setup.node.empty()) spare_.emplace(setup, *exec_children_);
  }

  /// Returns when the node has gone.
  void serve() {
    for (;;) {
      std::array<pollfd, 2> events{{{socket_, POLLIN, 0}, {deaths_.get(), POLLIN, 0}}};
      ::poll(events.data(), events.size(), spare_ ? spare_->replenish() : -1);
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
      const pid_t pid = runs_javascript(request.executor) ? spare_.value().start_executor(request)
                        : code_ != nullptr                ? fork_executor(request)
                                                          : start_executor(request);
      executors_[pid] = request.executor;
      send_packet(socket_, {Packet::Kind::spawned, request.executor}, {open_process(pid).get()});
    } catch (const Error& error) {
      send_packet(socket_, {Packet::Kind::ended, request.executor, error.what()});
    }
  }

  pid_t fork_executor(Packet& request) {
    const pid_t pid = code_->fork();
    if (pid < 0) throw_start_failure("a process");
    if (pid > 0) return pid;
    deaths_ = Fd{};
    spare_.reset();
    exec_children_.reset();
    ::setsid();
    ::sigaction(SIGCHLD, &initial_action_, nullptr);
    ::pthread_sigmask(SIG_SETMASK, &initial_mask_, nullptr);
    become_executor(setup_, *code_, request);
  }

  pid_t start_executor(const Packet& request) {
    const pid_t pid = exec_children_->start([] {
      ::execl("/proc/self/exe", program_invocation_name, executor_argument, nullptr);
      throw_errno("cannot start an executor");
    });
    exec_children_->hand_over(pid, request);  // If it is gone, its end says why.
    return pid;
  }

  void reap() {
    signalfd_siginfo signal{};
    if (::read(deaths_.get(), &signal, sizeof signal) < 0) return;
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (!is_own(pid)) continue;
      const auto executor = executors_.extract(pid);
      const std::string cause = exec_children_->forget(pid, status);
      if (spare_) spare_->forget(pid);
      kill_children([this](pid_t child) { return is_stray(child); });
      if (executor) send_packet(socket_, {Packet::Kind::ended, executor.mapped(), cause});
    }
  }

  [[nodiscard]] bool is_own(pid_t child) const {
    return executors_.contains(child) || (spare_ && spare_->pid() == child);
  }

  /// Each executor leads a session, which tells whose an adopted orphan is.
  [[nodiscard]] bool is_stray(pid_t child) const {
    return !is_own(child) && !is_own(::getsid(child));
  }

  const int socket_ = launcher_socket_fd;
  const Setup& setup_;
  const Code* code_;
  /// What the initialiser has left for SIGCHLD, which its forks get back.
  sigset_t initial_mask_{};
  struct sigaction initial_action_ {};
  Fd deaths_;
  std::map<pid_t, ExecutorId> executors_;
  std::optional<ExecChildren> exec_children_{std::in_place};
  std::optional<NodeSpare> spare_;  ///< If the app has JavaScript.
};

void serve_as_zygote(const Setup& setup, const Code* code) {
  Zygote zygote{setup, code};
  send_packet(launcher_socket_fd, {Packet::Kind::loaded});
  zygote.serve();
}

void prepare_as_zygote() {
  ::prctl(PR_SET_NAME, "sakia-zygote");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/// Runs the rest of a process that has the descriptors of a launcher.
template <class Body>
[[noreturn]] void run_or_refuse(Body body) {
  try {
    for (const int fd : {launcher_socket_fd, launcher_setup_fd}) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    body();
  } catch (const std::exception& error) {
    send_packet(launcher_socket_fd, {.kind = Packet::Kind::refused, .text = error.what()});
  }
  ::_exit(0);
}

}  // namespace

void run_code(const Setup& setup, const sakia_module* own_functions, Interpreter* interpreter) {
  run_or_refuse([&] {
    if (setup.forks_executors) prepare_as_zygote();
    if (setup.logs_output) {
      unbuffer_standard_streams();
    } else {
      std::setvbuf(stdout, nullptr, _IOLBF, 0);
    }
    enter_folder(setup);
    watch_forks();

    const ForkCheck check;
    Code code{setup, own_functions, interpreter};
    if (setup.only_check) return serve_as_zygote(setup, &code);
    auto obstacle = code.initialise(setup.forks_executors);
    // A zygote with an open file is discarded, and must leave that file as it was.
    std::fflush(setup.forks_executors ? stdout : nullptr);
    if (!setup.forks_executors) {
      send_packet(launcher_socket_fd, {Packet::Kind::loaded});
      auto spawn = receive_packet(launcher_socket_fd);
      if (spawn && spawn->fds.size() == 3) become_executor(setup, code, *spawn);
      throw Error{"too many open files"};
    }
    if (auto found = check.find_obstacle()) obstacle = std::move(found);
    if (obstacle) send_packet(launcher_socket_fd, {Packet::Kind::unforkable, {}, *obstacle});
    serve_as_zygote(setup, &code);
  });
}

void run_empty_zygote(const Setup& setup) {
  run_or_refuse([&] {
    prepare_as_zygote();
    serve_as_zygote(setup, nullptr);
  });
}

}  // namespace sakia::impl
