// How the commands that talk to a server are spelled. cli/remote/ carries them out.
#pragma once

#include <vector>

namespace sakia::impl {

struct OptionSyntax {
  const char* name;
  const char* value;  ///< Null for a flag, and empty for an argument that has no option's name.
  const char* help;
};

struct CommandSyntax {
  const char* name;
  const char* help;
  std::vector<OptionSyntax> options;
};

std::vector<CommandSyntax> remote_commands();

// `run` has these too.
inline constexpr OptionSyntax entry_option{"--entry", "FUNCTION",
                                           "Start there, not at the app's entry"};
inline constexpr OptionSyntax input_option{
    "--input", "PATH", "A file, a folder of files, or - for standard input; repeatable"};
inline constexpr OptionSyntax text_option{"--text", "TEXT", "An input; repeatable"};
inline constexpr OptionSyntax param_option{"--param", "NAME=VALUE",
                                           "A parameter for ctx.param; repeatable"};

}  // namespace sakia::impl
