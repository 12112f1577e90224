#include "cli/commands.hpp"
#include "core/fd.hpp"
#include "core/paths.hpp"

#include <unistd.h>

namespace sakia::impl {

// The server is a program of its own, so that other commands do not load its libraries.
ExitStatus execute(ServeCommand command) {
  std::string program = install_prefix() / "lib/sakia/sakia-server";
  std::vector<char*> arguments{program.data()};
  for (std::string& word : command.options) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  ::execv(program.c_str(), arguments.data());
  throw_errno("cannot start " + program);
}

}  // namespace sakia::impl
