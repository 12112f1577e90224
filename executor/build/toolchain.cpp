#include "executor/build/toolchain.hpp"

#include <sakia/error.hpp>
#include "core/file.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "executor/build/fingerprint.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>
#include <sstream>
#include <system_error>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

using Words = std::vector<std::string>;

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

Words split(const std::string& text, char separator) {
  Words words;
  std::istringstream stream{text};
  for (std::string word; std::getline(stream, word, separator);) {
    if (!word.empty()) words.push_back(word);
  }
  return words;
}

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): only read
  return value == nullptr || *value == '\0' ? otherwise : value;
}

/// `CXX` is one program, or words such as "ccache clang++".
Words find_compiler() {
  const std::string setting = variable("CXX", "c++");
  if (const auto program = find_program(setting)) return {*program};
  Words words = split(setting, ' ');
  const auto program = words.empty() ? std::nullopt : find_program(words.front());
  if (!program) {
    throw UsageError{"cannot find the C++ compiler " + quote(setting) +
                     "; install g++, or name a compiler in CXX"};
  }
  words.front() = *program;
  return words;
}

std::string identify(const Words& compiler) {
  Words facts;
  for (const std::string& word : compiler) {
    const auto program = find_program(word);
    if (!program) continue;
    append(facts, {fs::canonical(*program), std::to_string(fs::file_size(*program)),
                   std::to_string(fs::last_write_time(*program).time_since_epoch().count())});
  }
  for (const char* name : compiler_variables) facts.push_back(variable(name));
  return digest_of(facts);
}

void check_words(const AppSpec& app, const std::string& key, const Words& words) {
  for (const std::string& word : words) {
    if (!word.empty() && word.find('\0') == std::string::npos) continue;
    throw UsageError{app.origin.at(key) + quote(key) + " of the app cannot hold " + quote(word)};
  }
}

/// From `folder` if it was written so, which keeps the cache valid when the folder moves.
std::string as_argument(const fs::path& path, const fs::path& folder) {
  if (!path.native().starts_with((folder / "").native())) return path;
  const std::string relative = path.lexically_relative(folder);
  return relative.starts_with('-') || relative.starts_with('@') ? "./" + relative : relative;
}

/// Undoes Make's quoting of spaces, hashes and dollars.
std::string unquoted(std::string_view target) {
  std::string path;
  for (; !target.empty(); target.remove_prefix(1)) {
    const std::string_view pair = target.substr(0, 2);
    if (pair == "\\ " || pair == "\\\t" || pair == "\\#" || pair == "$$") target.remove_prefix(1);
    path += target.front();
  }
  return path;
}

/// The folders that `-I` and `-iquote` name.
Words include_folders(const Words& arguments) {
  Words folders;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    for (const std::string_view option : {"-I", "-iquote"}) {
      if (!arguments[i].starts_with(option)) continue;
      const bool apart = arguments[i] == option && i + 1 < arguments.size();
      folders.push_back(apart ? arguments[i + 1] : arguments[i].substr(option.size()));
    }
  }
  return folders;
}

/// The names in a source's `__has_include("name")` and `__has_include(<name>)`.
Words probed_headers(std::string_view source) {
  constexpr std::string_view probe = "__has_include";
  Words names;
  for (auto at = source.find(probe); at != std::string_view::npos; at = source.find(probe)) {
    source.remove_prefix(at + probe.size());
    const std::size_t start = source.find_first_not_of(" \t(");
    if (start == std::string_view::npos || (source[start] != '"' && source[start] != '<')) continue;
    source.remove_prefix(start + 1);
    const std::string_view name = source.substr(0, source.find_first_of("\">\n"));
    if (!name.empty() && name.find('\0') == std::string_view::npos) names.emplace_back(name);
  }
  return names;
}

}  // namespace

fs::path BuildStep::product_in(const fs::path& scratch) const {
  return scratch / (kind == Kind::compile ? "code.o" : "code.so");
}

Words BuildStep::command(const fs::path& scratch) const {
  Words all = arguments;
  const std::string rules = scratch / "inputs.d";
  append(all, kind == Kind::compile ? Words{"-MD", "-MP", "-MF", rules}
                                    : Words{"-Xlinker", "--dependency-file=" + rules});
  append(all, {"-o", product_in(scratch)});
  return all;
}

Words BuildStep::paths_read(const fs::path& scratch, const fs::path& folder) const {
  std::set<std::string> paths{inputs.begin(), inputs.end()};
  // Each file has a rule of its own, which is a line with its name and a colon.
  for (std::string line : split(read_file(scratch / "inputs.d"), '\n')) {
    if (!line.ends_with(':')) continue;
    line.pop_back();
    const std::string path = stamp_of(folder / line) ? line : unquoted(line);
    // A linker also lists its own temporary files, and the objects, which their paths identify.
    const bool in_cache = path.starts_with((scratch.parent_path().parent_path() / "").native());
    if (!in_cache) paths.insert(path);
  }
  Words all{paths.begin(), paths.end()};
  if (kind == Kind::link) return all;

  std::set<std::string> folders;
  for (const fs::path given : include_folders(arguments)) folders.insert(given / "");
  for (const fs::path path : all) {
    if (!path.is_relative()) continue;
    folders.insert("." / path.parent_path() / "");
    if (std::error_code absent; !fs::is_regular_file(folder / path, absent)) continue;
    Words places = include_folders(arguments);
    append(places, {"." / path.parent_path(), "/usr/local/include", "/usr/include"});
    for (const std::string& name : probed_headers(read_file(folder / path))) {
      for (const fs::path place : places) folders.insert(place / name / "");
    }
  }
  all.insert(all.end(), folders.begin(), folders.end());
  return all;
}

Toolchain::Toolchain(const AppSpec& app)
    : app_{app}, driver_{find_compiler()}, identity_{identify(driver_)} {
  check_words(app, "flags", app.compiler_flags);
  check_words(app, "libraries", app.link_libraries);
  append(driver_, {"-std=c++20", "-O2", "-fPIC", "-pthread", "-fvisibility=hidden"});
}

BuildStep Toolchain::compile(const fs::path& source) const {
  const std::string path = as_argument(source, app_.folder);
  BuildStep step{BuildStep::Kind::compile, "compile " + source.string(), driver_, {path}};
  append(step.arguments, {"-I" + (install_prefix() / "include").string()});
  append(step.arguments, app_.compiler_flags);
  append(step.arguments, {"-c", path});
  return step;
}

BuildStep Toolchain::link(const std::vector<fs::path>& objects) const {
  BuildStep step{BuildStep::Kind::link, "link the app " + quote(app_.name), driver_};
  step.objects = objects;
  Words& words = step.arguments;
  append(words, {"-shared", "-Wl,-z,defs"});
  words.insert(words.end(), objects.begin(), objects.end());
  append(words, app_.compiler_flags);
  for (const std::string& library : app_.link_libraries) {
    const fs::path path = app_.folder / library;
    if (library.starts_with('-')) {
      words.push_back(library);
    } else if (library == "sakia-client") {
      const std::string folder = install_prefix() / "lib";
      append(words, {"-L" + folder, "-lsakia-client", "-lsakia", "-Xlinker", "-rpath", "-Xlinker",
                     folder});
    } else if (library.ends_with(".a") || library.ends_with(".o")) {
      words.push_back(as_argument(path, app_.folder));
    } else if (is_shared_library(path)) {
      append(words, {path, "-Xlinker", "-rpath", "-Xlinker", path.parent_path()});
    } else {
      words.push_back("-l" + library);
    }
  }
  return step;
}

bool is_shared_library(const fs::path& path) {
  const std::string name = path.filename();
  return name.substr(0, name.find_last_not_of(".0123456789") + 1).ends_with(".so");
}

}  // namespace sakia::impl
