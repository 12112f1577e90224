#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "core/limits.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <utility>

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

/// Each executor takes three descriptors.
void raise_file_limit() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur =
      std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 16 * limits::executors));
  ::setrlimit(RLIMIT_NOFILE, &files);
}

ExitStatus execute(const PrintCommand& command) {
  console().print(command.text);
  return ExitStatus::success;
}

ExitStatus run_main(const std::vector<std::string>& arguments) {
  try {
    return std::visit([](auto command) { return execute(std::move(command)); },
                      parse_arguments(arguments));
  } catch (const UsageError& error) {
    console().report(error.what());
    return ExitStatus::wrong_call;
  } catch (const std::exception& error) {
    console().report(error.what());
    return ExitStatus::failure;
  }
}

}  // namespace
}  // namespace sakia::impl

int main(int argc, char** argv) {
  sakia::impl::fill_closed_streams();
  sakia::impl::set_up_signals();
  sakia::impl::raise_file_limit();
  return static_cast<int>(sakia::impl::run_main({argv + 1, argv + argc}));
}
