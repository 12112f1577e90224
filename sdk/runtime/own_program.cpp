#include "sdk/runtime/own_program.hpp"

#include <sakia/error.hpp>
#include <sakia/workflow.hpp>
#include "executor/fork_check.hpp"
#include "executor/launcher.hpp"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

namespace sakia {
namespace {

constexpr std::string_view advice = "make sakia::init(argc, argv) the first statement of main";

/// What the launcher will be given; null before `init`.
std::atomic<const sakia_module*> program_module{nullptr};

/// In a launcher, the constructors of the program's globals are part of the initialiser.
constinit std::optional<impl::ForkCheck> check_of_globals;

/// Runs before those constructors, since the program depends on this library.
[[gnu::constructor]] void watch_globals(int argc, char** argv) {
  if (argc == 2 && std::string_view{argv[1]} == impl::launcher_argument) check_of_globals.emplace();
}

}  // namespace

void detail::init(int argc, const char* const* argv, const sakia_module* own_functions) {
  const std::string_view role = argc == 2 ? argv[1] : "";
  if (role == impl::launcher_argument) {
    impl::run_launcher(own_functions,
                       check_of_globals ? check_of_globals->find_obstacle() : std::nullopt);
  }
  if (role == impl::executor_argument) impl::run_unforked_executor(own_functions);
  program_module = own_functions;
}

void impl::refuse_if_launcher() {
  std::ifstream command_line{"/proc/self/cmdline"};
  std::string argument;
  std::getline(command_line, argument, '\0');
  if (std::getline(command_line, argument, '\0') &&
      (argument == launcher_argument || argument == executor_argument)) {
    throw UsageError{"this process was started to run functions, but made a sakia::Runtime; " +
                     std::string{advice} + ", with main's own arguments"};
  }
}

std::vector<std::filesystem::path> impl::libraries_holding(const sakia_module* module) {
  if (module == program_module) return {};
  Dl_info info{};
  void* found = nullptr;
  dladdr1(module, &info, &found, RTLD_DL_LINKMAP);
  const auto* binary = static_cast<const link_map*>(found);
  if (binary == nullptr || *binary->l_name == '\0') {  // The program itself has no name there.
    throw UsageError{
        "the workflow's functions are in this program, which did not call "
        "sakia::init; " +
        std::string{advice}};
  }
  return {std::filesystem::absolute(binary->l_name)};
}

}  // namespace sakia
