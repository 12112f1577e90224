// One moment of a data folder that a server is using. core/backup_format.hpp has the format.
#pragma once

#include "core/fd.hpp"

#include <cstdint>
#include <filesystem>
#include <string>

namespace sakia::impl {

/// A backup file in two parts, which spares a second copy of the database.
struct Backup {
  std::string head;
  Fd rest;  ///< A file with no name, at its start.
  std::uint64_t rest_size = 0;
};

/// Blocks, but holds up neither requests nor deploys. One at a time. Throws `Error`.
Backup make_backup(const std::filesystem::path& data_folder);

/// Removes what a backup that was killed has left.
void remove_backup_draft(const std::filesystem::path& data_folder);

}  // namespace sakia::impl
