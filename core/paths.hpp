// Where Sakia's own files are. A build folder has the same layout as an installation.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sakia::impl {

/// The parent of the `lib` or `bin` that holds this code. It has `include/sakia` and
/// `lib/sakia/sakia-launcher`.
std::filesystem::path install_prefix();

/// `$XDG_CACHE_HOME/sakia` or `~/.cache/sakia`. It may not exist yet.
std::filesystem::path cache_folder();

/// `$XDG_DATA_HOME/sakia` or `~/.local/share/sakia`. It may not exist yet.
std::filesystem::path default_data_folder();

/// `secret.key` in `$XDG_CONFIG_HOME/sakia` or `~/.config/sakia`. It may not exist yet.
std::filesystem::path default_secret_key_file();

/// Unless it exists, makes it for this user alone. Throws `Error`.
void make_data_folder(const std::filesystem::path& folder);

/// The absolute path of a program, which is looked for on `PATH` unless `name` has a slash.
std::optional<std::filesystem::path> find_program(const std::string& name);

}  // namespace sakia::impl
