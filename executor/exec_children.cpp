#include "executor/exec_children.hpp"

#include "core/threads.hpp"
#include "executor/process_start.hpp"
#include "executor/processes.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

namespace sakia::impl {

pid_t ExecChildren::start(const std::function<void()>& execute) {
  auto [ours, theirs] = make_socket_pair();
  const pid_t child = fork_bound();
  if (child < 0) throw_start_failure("a process");
  if (child > 0) {
    sockets_[child] = std::move(ours);
    return child;
  }
  ::setsid();
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::dup2(theirs.get(), launcher_socket_fd);
  ::fcntl(launcher_setup_fd, F_SETFD, 0);
  try {
    execute();
  } catch (const std::exception& error) {
    send_packet(launcher_socket_fd, {.kind = Packet::Kind::refused, .text = error.what()});
  }
  ::_exit(1);
}

std::optional<Packet> ExecChildren::await_answer(pid_t child) const {
  return receive_packet(sockets_.at(child).get());
}

bool ExecChildren::hand_over(pid_t child, const Packet& spawn) const {
  return send_packet(sockets_.at(child).get(), {Packet::Kind::spawn, spawn.executor},
                     {spawn.fds[0].get(), spawn.fds[1].get(), spawn.fds[2].get()});
}

std::string ExecChildren::forget(pid_t child, int status) {
  if (const auto socket = sockets_.extract(child)) {
    ::fcntl(socket.mapped().get(), F_SETFL, O_NONBLOCK);
    const auto first = receive_packet(socket.mapped().get());
    if (first && first->kind == Packet::Kind::refused) return first->text;
  }
  return describe_end(status);
}

}  // namespace sakia::impl
