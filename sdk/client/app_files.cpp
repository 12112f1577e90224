#include "sdk/client/app_files.hpp"

#include "core/backup_format.hpp"
#include "core/manifest.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <system_error>

namespace sakia::impl::remote {
namespace {

namespace fs = std::filesystem;

using Files = std::map<std::string, fs::path>;

bool is_environment(const fs::path& folder) {
  std::error_code absent;
  return fs::exists(folder / "pyvenv.cfg", absent) ||
         fs::is_directory(folder / "conda-meta", absent);
}

bool is_data_folder(const fs::path& folder) {
  std::error_code absent;
  return fs::exists(folder / "server.lock", absent) &&
         (fs::exists(folder / "objects.sqlite", absent) || fs::exists(folder / "token", absent));
}

/// Most hidden names hold secrets or a tool's state, so only those that programs need are sent.
bool is_left_out(std::string_view name, const fs::path& parent) {
  if (!name.starts_with('.')) return name == "__pycache__";
  if (name == ".well-known" || name == ".libs") return false;
  if (std::find(parent.begin(), parent.end(), "node_modules") == parent.end()) return true;
  constexpr std::array<std::string_view, 11> private_starts{".git",   ".hg",     ".svn",     ".env",
                                                            ".npmrc", ".yarnrc", ".netrc",   ".ssh",
                                                            ".aws",   ".cache",  ".DS_Store"};
  return std::ranges::any_of(private_starts, [&](auto start) { return name.starts_with(start); });
}

void walk(const fs::path& folder, const fs::path& inner, Files& files) {
  for (const fs::directory_entry& entry : fs::directory_iterator{folder}) {
    const std::string name = entry.path().filename();
    if (is_left_out(name, inner)) continue;
    std::error_code broken_link;
    if (entry.is_regular_file(broken_link)) {
      files.emplace(inner / name, entry.path());
    } else if (!entry.is_symlink() && entry.is_directory() && !is_environment(entry.path()) &&
               !is_data_folder(entry.path())) {
      walk(entry.path(), inner / name, files);
    }
  }
}

void check_sources(const std::vector<fs::path>& sources, const Origin& origin,
                   const fs::path& folder, const Files& files) {
  for (const fs::path& source : sources) {
    const std::string inner = source.lexically_normal().lexically_relative(folder);
    const std::string subject = origin.at("source") + "the source " + quote(inner);
    if (inner.starts_with("../")) {
      throw UsageError{subject + " lies outside the app's folder, and only that is deployed; " +
                       "move the file there or link to it, and name it by a relative path"};
    }
    if (std::error_code absent; !files.contains(inner) && fs::is_regular_file(source, absent)) {
      throw UsageError{subject + " is not deployed: hidden files and folders, __pycache__, " +
                       "virtual environments and links to folders are left out"};
    }
  }
}

void check_python(const AppSpec& spec) {
  fs::path inner = fs::path{spec.python}.lexically_normal();
  for (; inner.is_relative() && !inner.empty(); inner = inner.parent_path()) {
    if (!is_environment(spec.folder / inner)) continue;
    throw UsageError{spec.origin.at("python") + "the virtual environment " + quote(spec.python) +
                     " is not deployed; make one on the server's machine, and set \"python\" to " +
                     "its absolute path"};
  }
}

}  // namespace

AppFiles read_app_files(const fs::path& app) {
  const AppSpec spec = read_manifest(app);
  if (is_data_folder(spec.folder)) {
    throw UsageError{
        "the app's folder is also a server's data folder, whose token and database would be "
        "deployed; give the server another --data-dir"};
  }
  Files files;
  try {
    walk(spec.folder, {}, files);
  } catch (const fs::filesystem_error& error) {
    throw UsageError{"cannot read " + quote(error.path1().native()) + ": " +
                     error.code().message()};
  }
  files["sakia.toml"] = spec.origin.file;

  check_sources(spec.sources, spec.origin, spec.folder, files);
  for (const FunctionSpec& function : spec.functions) {
    check_sources(function.sources, function.origin, spec.folder, files);
  }
  check_python(spec);

  AppFiles found{.name = spec.name};
  for (const auto& [inner, path] : files) {
    std::error_code absent;  // Reading it says so.
    const bool may_run =
        (fs::status(path, absent).permissions() & fs::perms::owner_exec) != fs::perms::none;
    found.files.push_back(
        Input::file(path, {.key = inner, .group = std::string{may_run ? executable_group : ""}}));
  }
  return found;
}

}  // namespace sakia::impl::remote
