#pragma once

#include "cli/cluster/cluster_import.hpp"
#include "cli/cluster/redis/redis_reader.hpp"

#include <functional>
#include <string>

namespace sakia::impl {

/// Copies a stopped cluster from Redis into PostgreSQL. `report` gets a line for each app, and a
/// last one. Throws `Error`.
void migrate_from_redis(RedisReader& redis, const ClusterStores& stores,
                        const std::function<void(const std::string&)>& report);

}  // namespace sakia::impl
