#pragma once

#include <sakia/time.hpp>

#include <spawn.h>

#include <filesystem>
#include <string>
#include <vector>

namespace sakia::impl {

struct Subprocess {
  std::vector<std::string> arguments;  ///< The first is the program's path.
  std::filesystem::path folder;        ///< Its working directory.
  std::filesystem::path scratch;       ///< Its `TMPDIR`.
  Duration time_limit{};
  std::vector<std::filesystem::path> inputs{};  ///< What it reads of earlier commands' products.
  std::vector<std::string> variables{};         ///< Beside this process's, as NAME=VALUE.
};

struct CommandResult {
  std::string failure;  ///< Such as "exited with status 1"; empty if it succeeded.
  std::string output;   ///< Standard output and error together, cut after 1 MiB.
};

/// Runs a program with no input. It and its children end, at the latest, with this call or this
/// process. Throws `Error` if it cannot start.
CommandResult run_command(const Subprocess& command);

/// `posix_spawn`, with every signal unblocked and at its default. It destroys `files`. Throws
/// `Error`.
pid_t spawn(const std::vector<std::string>& arguments, const std::vector<std::string>& environment,
            posix_spawn_file_actions_t& files, int flags);

/// As `exec` takes them. They point into `texts`.
std::vector<char*> pointers_to(const std::vector<std::string>& texts);

}  // namespace sakia::impl
