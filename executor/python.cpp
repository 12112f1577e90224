#include "executor/python.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"
#include "core/subprocess.hpp"
#include "core/text.hpp"
#include "executor/packet.hpp"
#include "executor/process_start.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

// sakia_start.py has these numbers too, since it must answer from interpreters that are too old.
static_assert(launcher_socket_fd == 3 && static_cast<int>(Packet::Kind::refused) == 2);

using Words = std::vector<std::string>;

/// A name is left for the search of `PATH`. Links stay, since they make a virtual environment.
std::string program_of(const Setup& setup) {
  const fs::path path = (fs::path{setup.folder} / setup.python).lexically_normal();
  const bool is_path = setup.python.find('/') != std::string::npos;
  std::error_code absent;
  if (fs::is_directory(path, absent) && (is_path || fs::exists(path / "pyvenv.cfg", absent))) {
    return path / "bin/python3";
  }
  return is_path ? path.string() : setup.python;
}

/// The script's command line. With -B, no cached bytecode can outlast a quick edit.
Words start_command(const Setup& setup, std::string program, std::string argument) {
  return {std::move(program), "-B", setup.python_script, setup.python_origin, std::move(argument)};
}

[[noreturn]] void refuse(const Setup& setup, const std::string& reason) {
  throw Error{setup.python_origin + "cannot start the Python interpreter \"" +
              printable(program_of(setup)) + "\": " + reason +
              "; set \"python\" to CPython 3.11 or newer, or to a virtual environment"};
}

[[noreturn]] void execute(const Setup& setup, std::string argument, std::span<char*> more = {}) {
  Words command = start_command(setup, program_of(setup), std::move(argument));
  command.insert(command.end(), more.begin(), more.end());
  ::execvp(command.front().c_str(), pointers_to(command).data());
  refuse(setup, std::generic_category().message(errno));
}

/// An `exec` would lose this program's own functions, so the interpreter comes in as a library.
[[noreturn]] void embed(const Setup& setup, const sakia_module* own_functions) {
  Words probe = start_command(setup, program_of(setup), "locate");
  probe.insert(probe.begin(), {"/usr/bin/env", "--"});
  const std::string output =
      run_command({probe, setup.folder, fs::temp_directory_path(), limits::initialiser_time})
          .output;
  Words fields;  // Whatever else it printed, the program, its library.
  for (std::size_t at = 0, end = 0; (end = output.find('\0', at)) != output.npos; at = end + 1) {
    fields.push_back(output.substr(at, end - at));
  }
  if (fields.size() != 3) {
    refuse(setup, output.empty() ? "it gave no answer" : output.substr(0, output.find('\n')));
  }

  void* library = ::dlopen(fields[2].c_str(), RTLD_NOW | RTLD_GLOBAL);
  using Main = int (*)(int, char**);
  const auto main =
      library == nullptr ? nullptr : reinterpret_cast<Main>(::dlsym(library, "Py_BytesMain"));
  if (main == nullptr) {
    throw Error{"functions in Python beside this program's own need the shared library of " +
                printable(fields[1]) + ", and " + printable(fields[2]) +
                " is none; install it (on Debian, libpython3.11), or give the C++ functions a "
                "source"};
  }
  const auto address = reinterpret_cast<std::uintptr_t>(own_functions);
  Words command = start_command(setup, fields[1], std::to_string(address));
  ::_exit(main(static_cast<int>(command.size()), pointers_to(command).data()));
}

}  // namespace

void become_python(const Setup& setup, const sakia_module* own_functions) {
  try {
    enter_folder(setup);
    ::fcntl(launcher_socket_fd, F_SETFD, 0);
    const auto is_own = [](const FunctionSetup& function) { return function.libraries.empty(); };
    if (std::ranges::any_of(setup.functions, is_own)) embed(setup, own_functions);
    execute(setup, "0");
  } catch (const std::exception& error) {
    send_packet(launcher_socket_fd, {.kind = Packet::Kind::refused, .text = error.what()});
  }
  ::_exit(0);
}

void run_python_describer(const char* python, const char* origin, const char* script,
                          std::span<char*> files) {
  try {
    const Setup setup{.folder = fs::current_path(),
                      .python = python,
                      .python_origin = origin,
                      .python_script = script};
    execute(setup, "describe", files);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
  }
  ::_exit(1);
}

}  // namespace sakia::impl
