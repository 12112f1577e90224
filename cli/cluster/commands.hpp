// `sakia cluster ...`. See docs/cluster.md. These throw `UsageError` or `Error`.
#pragma once

#include "cli/commands.hpp"
#include "cli/given.hpp"

namespace sakia::impl {

ExitStatus make_cluster_certificates(const Arguments& given);
/// Returns once it has been asked to stop, and has.
ExitStatus run_local_cluster(const Arguments& given);
ExitStatus migrate_cluster(const Arguments& given);
/// `sakia restore`, with `--config` or `--cluster`.
ExitStatus restore_cluster(const Arguments& given);

}  // namespace sakia::impl
