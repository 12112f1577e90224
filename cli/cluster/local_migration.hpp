#pragma once

#include "cli/cluster/cluster_import.hpp"
#include "cli/cluster/local_folder.hpp"

namespace sakia::impl {

/// Migrates a folder in which `sakia cluster up` has kept a Redis, unless that has been done. It
/// leaves Redis's files as they are. Throws `Error`.
void migrate_local_folder(const LocalFolder& folder, const ClusterStores& stores);

}  // namespace sakia::impl
