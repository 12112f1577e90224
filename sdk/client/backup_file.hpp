// Reads a backup. core/backup_format.hpp has the format.
#pragma once

#include <filesystem>

namespace sakia::impl::remote {

/// Throws `UsageError` unless the file is a whole and undamaged backup of a known version.
void check_backup(const std::filesystem::path& file);

/// Makes a data folder of it, where nothing is or in an empty folder. If it throws, it has left
/// nothing there.
void restore_backup(const std::filesystem::path& file, const std::filesystem::path& data_folder);

}  // namespace sakia::impl::remote
