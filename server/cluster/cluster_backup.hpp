#pragma once

#include "buckets/journal/postgres/settings.hpp"
#include "net/etcd/membership.hpp"
#include "server/api/backup.hpp"

#include <atomic>
#include <filesystem>

namespace sakia::impl {

/// Fills the empty folder `draft` as the data folder of a server that has all the cluster's apps.
/// They are read in one snapshot, since child requests cross apps. Blocks, and throws `Error`.
BackupDraft draft_cluster_backup(const MembershipSettings& cluster,
                                 const PostgresSettings& postgres,
                                 const std::filesystem::path& draft,
                                 const std::atomic<bool>& is_stopping);

}  // namespace sakia::impl
