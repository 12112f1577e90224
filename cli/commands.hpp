// What the `sakia` command can be asked to do. See docs/command.md.
#pragma once

#include <sakia/runtime.hpp>

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

namespace sakia::impl {

enum class ExitStatus { success = 0, failure = 1, wrong_call = 2 };

struct RunCommand {
  std::filesystem::path app;
  RuntimeOptions runtime;
  CallOptions call;
  std::vector<Input> inputs;
  bool stream = false;
  bool reads_standard_input = false;
  bool follows = false;
};

struct CheckCommand {
  std::filesystem::path app;
  std::vector<std::filesystem::path> plugins;
};

struct GraphCommand {
  enum class Format { mermaid, dot };

  std::filesystem::path app;
  std::vector<std::filesystem::path> plugins;
  Format format = Format::mermaid;
};

struct NewCommand {
  std::filesystem::path folder;
};

/// The server, the commands that talk to one, and `cluster` are programs of their own in lib/sakia,
/// so that the other commands do not load their libraries.
struct ExecCommand {
  std::string program;
  std::vector<std::string> arguments;
};

/// Help, or the version.
struct PrintCommand {
  std::string text;
};

using AnyCommand =
    std::variant<RunCommand, CheckCommand, GraphCommand, NewCommand, ExecCommand, PrintCommand>;

/// `arguments` are without the program's name. Throws `UsageError`.
AnyCommand parse_arguments(const std::vector<std::string>& arguments);

// These throw `UsageError` for a wrong call or an invalid app, and `Error` for other failures.
ExitStatus execute(RunCommand command);
ExitStatus execute(const CheckCommand& command);
ExitStatus execute(const GraphCommand& command);
ExitStatus execute(const NewCommand& command);
/// Makes this process that program.
ExitStatus execute(ExecCommand command);

}  // namespace sakia::impl
