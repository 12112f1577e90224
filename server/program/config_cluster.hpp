// The [cluster] table of a server's configuration.
#pragma once

#include "actors/remote/mesh/settings.hpp"
#include "core/toml_table.hpp"

namespace sakia::impl {

/// Relative paths count from `folder`. It adds the files of keys and passwords to `secret_files`.
/// Throws `UsageError`, which never shows a password.
ClusterSettings read_cluster(const TomlTable& table, const std::filesystem::path& folder,
                             std::vector<std::filesystem::path>& secret_files);

/// For `sakia cluster up`, which sets the other keys itself. Throws `UsageError`.
void check_cluster_tuning(const TomlTable& table);

}  // namespace sakia::impl
