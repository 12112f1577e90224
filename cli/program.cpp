#include "cli/program.hpp"

#include "cli/console.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <exception>

namespace sakia::impl {
namespace {

/// Keeps files that are opened later from taking the number of a closed standard stream. Reading
/// such an input and writing such an output still fail.
void fill_closed_streams() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", fd == STDOUT_FILENO ? O_RDONLY : O_WRONLY);
  }
}

void set_up_signals() {
  // A failed write is reported where it happens. Unlike SIG_IGN, a handler does not pass on to
  // child processes.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, [](int) {});
  std::signal(SIGCHLD, SIG_DFL);
}

}  // namespace

int run_program(const std::function<ExitStatus()>& body) {
  fill_closed_streams();
  set_up_signals();
  try {
    return static_cast<int>(body());
  } catch (const UsageError& error) {
    console().report(error.what());
    return static_cast<int>(ExitStatus::wrong_call);
  } catch (const std::exception& error) {
    console().report(error.what());
    return static_cast<int>(ExitStatus::failure);
  }
}

}  // namespace sakia::impl
