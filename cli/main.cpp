#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/program.hpp"
#include "core/limits.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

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
  raise_file_limit();
  return std::visit([](auto command) { return execute(std::move(command)); },
                    parse_arguments(arguments));
}

}  // namespace
}  // namespace sakia::impl

int main(int argc, char** argv) {
  return sakia::impl::run_program([&] { return sakia::impl::run_main({argv + 1, argv + argc}); });
}
