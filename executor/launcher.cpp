#include "executor/launcher.hpp"

#include "core/threads.hpp"
#include "executor/packet.hpp"
#include "executor/processes.hpp"
#include "executor/python.hpp"
#include "executor/setup.hpp"
#include "executor/zygote.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace sakia::impl {
namespace {

[[noreturn]] void load_code(const Setup& setup, const sakia_module* own_functions) {
  if (!setup.python.empty()) become_python(setup, own_functions);
  run_code(setup, own_functions);
}

/// Returns how the zygote ended.
std::string supervise(const sakia_module* own_functions,
                      const std::optional<std::string>& obstacle) {
  const Setup setup = read_setup();
  for (const auto& [name, value] : setup.secret_variables) {
    ::setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): one thread
  }
  if (obstacle && setup.forks_executors) {
    send_packet(launcher_socket_fd, {Packet::Kind::unforkable, {}, *obstacle});
  }
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t zygote = fork_bound();
  if (zygote < 0) throw_start_failure("a process");
  if (zygote == 0 && setup.forks_executors) load_code(setup, own_functions);
  if (zygote == 0) run_empty_zygote(setup);

  // Whoever ends the node by name must leave this process time to clean up.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  // A fork of the node may hold its end of the socket open, so watch its process as well. In a
  // sandbox there is no parent to be seen.
  const Fd node = ::getppid() == 0 ? Fd{} : open_process(::getppid());
  const Fd child = open_process(zygote);
  std::array<pollfd, 3> ends{
      {{launcher_socket_fd, POLLRDHUP, 0}, {node.get(), POLLIN, 0}, {child.get(), POLLIN, 0}}};
  TEMP_FAILURE_RETRY(::poll(ends.data(), ends.size(), -1));
  kill_process(child);
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(zygote, &status, 0));
  return describe_end(status);
}

}  // namespace

void run_unforked_executor(const sakia_module* own_functions) {
  load_code(read_setup(), own_functions);
}

void run_launcher(const sakia_module* own_functions, const std::optional<std::string>& obstacle) {
  Packet last{Packet::Kind::zygote_ended};
  try {
    last.text = supervise(own_functions, obstacle);
  } catch (const std::exception& error) {
    last.text = std::string{"could not start: "} + error.what();
  }
  kill_children([](pid_t) { return true; });
  send_packet(launcher_socket_fd, last);
  ::_exit(0);
}

}  // namespace sakia::impl
