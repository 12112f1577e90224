// Makes a backup while calls go on. core/backup_format.hpp has the format.
#pragma once

#include "core/fd.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <string_view>

namespace sakia::impl {

/// A backup file in two parts, which spares a second copy of the database.
struct Backup {
  std::string head;
  Fd rest;  ///< A file with no name, at its start.
  std::uint64_t rest_size = 0;
};

/// Describes a folder that has a database, and the other files of a backup.
struct BackupDraft {
  std::string_view first_line;
  std::set<std::filesystem::path> folders;  ///< Those within it whose files belong to the backup.
};

/// Copies one moment of a data folder that a server is using into the empty folder `draft`.
BackupDraft draft_server_backup(const std::filesystem::path& data_folder,
                                const std::filesystem::path& draft);

/// `fill` gets an empty folder within the data folder. This blocks, but holds up neither requests
/// nor deploys. One at a time. Throws `Error`.
Backup make_backup(const std::filesystem::path& data_folder,
                   const std::function<BackupDraft(const std::filesystem::path& draft)>& fill);

/// Removes what a backup that was killed has left.
void remove_backup_draft(const std::filesystem::path& data_folder);

}  // namespace sakia::impl
