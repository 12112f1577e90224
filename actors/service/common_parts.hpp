#pragma once

#include "actors/apps/options.hpp"
#include "actors/apps/ownership.hpp"
#include "actors/apps/secret_table.hpp"
#include "actors/deploys/version_code.hpp"
#include "actors/partitions/traffic_meter.hpp"
#include "buckets/journal/server_clock.hpp"
#include "buckets/store/store.hpp"
#include "core/fd.hpp"

#include <filesystem>
#include <memory>

namespace sakia::impl {

/// What all shards of a server have in common. Each part is constant, or thread-safe.
struct CommonParts {
  /// Checks the options, and makes and locks the data folder. Throws as `Service` does.
  CommonParts(ServiceOptions given, Ownership* ownership);

  Ownership* const cluster;
  const ServiceOptions options;
  const std::filesystem::path& folder = options.node.data_folder;
  const Fd folder_lock;
  const std::shared_ptr<AppStore> scratch;
  const ServerClock clock;
  const Time started_at = clock.now();
  SecretTable secrets;
  VersionCode code{options, *scratch, cluster};
  TrafficMeter traffic{options.follow_rate};
};

}  // namespace sakia::impl
