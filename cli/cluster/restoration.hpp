#pragma once

#include "cli/cluster/cluster_import.hpp"

#include <filesystem>
#include <string>

namespace sakia::impl {

/// Fills an empty, stopped cluster from the backup of a cluster or of a server. The file must have
/// passed `check_backup`. Gives lines for the user. Throws `Error`.
std::string restore_from_backup(const std::filesystem::path& backup, const ClusterStores& stores);

}  // namespace sakia::impl
