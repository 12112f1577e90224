// Reads a backup. core/backup_format.hpp has the format.
#pragma once

#include "buckets/stored_secrets.hpp"

#include <filesystem>
#include <string>

namespace sakia::impl::remote {

/// Throws `UsageError` unless the file is a whole and undamaged backup of a known version.
void check_backup(const std::filesystem::path& file);

/// Writes the files of a backup that `check_backup` has passed into an empty folder.
void unpack_backup(const std::filesystem::path& file, const std::filesystem::path& folder);

/// A line for each key that those secrets need.
std::string describe_secret_keys(const SealedSecrets& secrets);

/// Makes a data folder of it, where nothing is or in an empty folder. If it throws, it has left
/// nothing there.
void restore_backup(const std::filesystem::path& file, const std::filesystem::path& data_folder);

}  // namespace sakia::impl::remote
