#include "executor/launcher.hpp"

#include <cstdio>
#include <string_view>

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view{argv[1]} == sakia::impl::launcher_argument) {
    sakia::impl::run_launcher(nullptr);
  }
  std::fputs("This program is started by Sakia itself. Run `sakia` instead.\n", stderr);
  return 2;
}
