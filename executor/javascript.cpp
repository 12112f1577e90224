#include "executor/javascript.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/text.hpp"
#include "executor/launcher.hpp"
#include "executor/processes.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <system_error>

namespace sakia::impl {
namespace {

/// A start takes a core for long, so it waits until the call that took the last spare is over.
constexpr Duration spare_delay = std::chrono::milliseconds{20};

/// A name for the search of `PATH`, or a path.
std::string node_program(const Setup& setup) {
  if (setup.node.find('/') == std::string::npos) return setup.node;
  return (std::filesystem::path{setup.folder} / setup.node).lexically_normal();
}

}  // namespace

NodeSpare::NodeSpare(const Setup& setup, Fd setup_file)
    : setup_{setup}, setup_file_{std::move(setup_file)} {
  spare_ = start();
  const auto answer = receive_packet(sockets_.at(*spare_).get());
  if (answer && answer->kind == Packet::Kind::loaded) return;
  if (answer) throw Error{answer->text};
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(*spare_, &status, 0));
  throw Error{setup.node_origin + "Node.js (" + quote(node_program(setup)) + ") " +
              describe_end(status) + " before it had loaded the code"};
}

pid_t NodeSpare::employ(const Packet& spawn) {
  due_ = uptime() + spare_delay;
  // One that has just died is left to the zygote's reaping.
  if (const auto spare = std::exchange(spare_, {}); spare && hand_over(*spare, spawn))
    return *spare;
  const pid_t process = start();
  // If this one is gone too, its end says why.
  static_cast<void>(hand_over(process, spawn));
  return process;
}

bool NodeSpare::hand_over(pid_t process, const Packet& spawn) const {
  return send_packet(sockets_.at(process).get(), {Packet::Kind::spawn, spawn.executor},
                     {spawn.fds[0].get(), spawn.fds[1].get(), spawn.fds[2].get()});
}

int NodeSpare::tend() {
  if (!due_) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(*due_ - uptime());
  if (left.count() > 0) return static_cast<int>(left.count());
  due_.reset();
  try {
    spare_ = start();
  } catch (const Error&) {
    // The next `employ` tries again, and has somebody to tell.
  }
  return -1;
}

std::string NodeSpare::forget(pid_t child, int status) {
  if (spare_ == child) spare_.reset();
  if (const auto socket = sockets_.extract(child)) {
    ::fcntl(socket.mapped().get(), F_SETFL, O_NONBLOCK);
    const auto first = receive_packet(socket.mapped().get());
    if (first && first->kind == Packet::Kind::refused) return first->text;
  }
  return describe_end(status);
}

pid_t NodeSpare::start() {
  auto [ours, theirs] = make_socket_pair();
  const pid_t child = fork_bound();
  if (child < 0) throw_errno("cannot start Node.js");
  if (child == 0) execute(theirs.get());
  sockets_[child] = std::move(ours);
  return child;
}

void NodeSpare::execute(int socket) const {
  ::setsid();
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  // By way of copies, since either may have the number that the other needs.
  const int file = ::fcntl(setup_file_.get(), F_DUPFD_CLOEXEC, launcher_setup_fd + 1);
  ::dup2(::fcntl(socket, F_DUPFD_CLOEXEC, launcher_setup_fd + 1), launcher_socket_fd);
  ::dup2(file, launcher_setup_fd);

  const std::string program = node_program(setup_);
  ::execlp(program.c_str(), program.c_str(), setup_.node_script.c_str(), nullptr);
  const std::string reason = std::generic_category().message(errno);
  send_packet(launcher_socket_fd,
              {.kind = Packet::Kind::refused,
               .text = setup_.node_origin + "cannot start Node.js (" + quote(program) + "): " +
                       reason + "; install version 18 or later, or set \"node\" to its path"});
  ::_exit(1);
}

}  // namespace sakia::impl
