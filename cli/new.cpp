#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view manifest_after_name = R"(source = "app.cpp"
entry = "split"

[functions.split]
sends = ["words"]

[functions.shout]
sends = ["loud"]

[functions.join]

# Runs `shout` for each word, side by side.
[[triggers]]
bucket = "words"
kind = "immediate"
run = "shout"

# Runs `join` once nothing more can reach "loud".
[[triggers]]
bucket = "loud"
kind = "dynamic_group"
run = "join"
)";

constexpr std::string_view code = R"(#include <sakia/function.hpp>

#include <cctype>
#include <sstream>
#include <string>

// Gets the request's inputs, and sends each word with a key that keeps their order.
SAKIA_FUNCTION(split, ctx) {
  std::uint64_t position = 0;
  for (const sakia::Object& input : ctx.inputs()) {
    std::istringstream text{std::string{input.text()}};
    for (std::string word; text >> word;) {
      ctx.send("words", word, {.key = sakia::ordinal(position++)});
    }
  }
}

SAKIA_FUNCTION(shout, ctx) {
  std::string word{ctx.input().text()};
  for (char& c : word) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  ctx.send("loud", word, {.key = ctx.input().key()});
}

// Gets all the words, in the order of their keys.
SAKIA_FUNCTION(join, ctx) {
  std::string line;
  for (const sakia::Object& word : ctx.inputs()) line.append(word.text()).append(" ");
  line.back() = '\n';
  ctx.reply(line);
}
)";

bool is_plain(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-';
}

std::string app_name(const fs::path& folder) {
  std::string name = fs::canonical(folder).filename();
  std::ranges::replace_if(name, std::not_fn(is_plain), '-');
  return name.empty() ? "app" : name;
}

/// The path as one would type it.
std::string for_shell(const fs::path& folder) {
  std::string path = (folder.native().starts_with('-') ? "./" : "") + folder.native();
  if (std::ranges::all_of(path, [](char c) { return is_plain(c) || c == '/' || c == '.'; })) {
    return path;
  }
  std::string quoted = "'";
  for (const char c : path) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace

ExitStatus execute(const NewCommand& command) {
  const fs::path manifest = command.folder / "sakia.toml";
  const fs::path source = command.folder / "app.cpp";
  std::error_code error;
  for (const fs::path& file : {manifest, source}) {
    if (!fs::exists(fs::symlink_status(file, error))) continue;
    throw UsageError{quote(file.native()) + " exists already; name another folder"};
  }
  fs::create_directories(command.folder, error);
  if (error) {
    throw UsageError{"cannot make the folder " + quote(command.folder.native()) + ": " +
                     error.message()};
  }
  replace_file(source, code);
  replace_file(manifest,
               "name = \"" + app_name(command.folder) + "\"\n" + std::string{manifest_after_name});
  console().print("Wrote sakia.toml and app.cpp. Try:\n  sakia run " + for_shell(command.folder) +
                  " --text 'hello world'\n");
  return ExitStatus::success;
}

}  // namespace sakia::impl
