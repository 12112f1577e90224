#include "executor/build/workflow_import.hpp"
#include "executor/launcher.hpp"
#include "executor/python.hpp"
#include "executor/workflow_describer.hpp"

#include <cstdio>
#include <string_view>

int main(int argc, char** argv) {
  const std::string_view role = argc == 2 ? argv[1] : "";
  if (role == sakia::impl::launcher_argument) sakia::impl::run_launcher(nullptr);
  if (role == sakia::impl::executor_argument) sakia::impl::run_unforked_executor(nullptr);
  if (argc >= 3 && argv[1] == sakia::impl::describer_argument) {
    sakia::impl::run_describer(argv[2], {argv + 3, argv + argc});
  }
  if (argc >= 6 && argv[1] == sakia::impl::python_describer_argument) {
    sakia::impl::run_python_describer(argv[2], argv[3], argv[4], {argv + 5, argv + argc});
  }
  std::fputs("This program is started by Sakia itself. Run `sakia` instead.\n", stderr);
  return 2;
}
