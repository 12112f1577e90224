#include "cli/commands.hpp"
#include "core/fd.hpp"
#include "core/paths.hpp"

#include <unistd.h>

namespace sakia::impl {

ExitStatus execute(ExecCommand command) {
  std::string program = install_prefix() / "lib/sakia" / command.program;
  std::vector<char*> arguments{program.data()};
  for (std::string& word : command.arguments) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execv(program.c_str(), arguments.data());
  throw_errno("cannot start " + program);
}

}  // namespace sakia::impl
