#include "core/paths.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <dlfcn.h>
#include <link.h>
#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <optional>
#include <string>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

/// The XDG rules count a relative path as unset.
std::optional<fs::path> folder_in(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): only read
  if (value == nullptr || *value != '/') return std::nullopt;
  return value;
}

fs::path user_folder(const char* variable, const char* under_home) {
  if (const auto base = folder_in(variable)) return *base / "sakia";
  if (const auto home = folder_in("HOME")) return *home / under_home / "sakia";
  passwd entry{};
  passwd* user = nullptr;
  std::array<char, 4096> strings{};
  ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &user);
  if (user == nullptr) throw Error{"this user has no home folder; set " + std::string{variable}};
  return fs::path{user->pw_dir} / under_home / "sakia";
}

fs::path own_file() {
  static const char anchor = 0;
  Dl_info info{};
  void* found = nullptr;
  ::dladdr1(&anchor, &info, &found, RTLD_DL_LINKMAP);
  const auto* map = static_cast<const link_map*>(found);
  const bool in_library = map != nullptr && *map->l_name != '\0';
  return in_library ? fs::weakly_canonical(map->l_name) : fs::read_symlink("/proc/self/exe");
}

}  // namespace

fs::path install_prefix() {
  static const fs::path prefix = [] {
    const fs::path file = own_file();
    const fs::path above = file.parent_path().parent_path();
    const bool is_helper = file.filename() == "sakia-server" || file.filename() == "sakia-cluster";
    return is_helper ? above.parent_path() : above;
  }();
  return prefix;
}

fs::path cache_folder() { return user_folder("XDG_CACHE_HOME", ".cache"); }

fs::path default_data_folder() { return user_folder("XDG_DATA_HOME", ".local/share"); }

fs::path default_secret_key_file() {
  return user_folder("XDG_CONFIG_HOME", ".config") / "secret.key";
}

void make_data_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (!error) return;
  throw Error{"cannot make the data folder " + folder.string() + ": " + error.message() +
              " (--data-dir picks another)"};
}

std::optional<fs::path> find_program(const std::string& name) {
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): only read
  std::string_view folders = path == nullptr || *path == '\0' ? "/usr/bin" : path;
  if (name.find('/') != std::string::npos) folders = ".";
  while (!folders.empty()) {
    const fs::path program = fs::path{take_until(folders, ':')} / name;
    std::error_code absent;
    if (fs::is_regular_file(program, absent) && ::access(program.c_str(), X_OK) == 0) {
      return fs::absolute(program);
    }
  }
  return std::nullopt;
}

}  // namespace sakia::impl
