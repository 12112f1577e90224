#include "cli/cluster/local_migration.hpp"

#include "cli/cluster/draft_folder.hpp"
#include "cli/cluster/local/local_server.hpp"
#include "cli/cluster/migration.hpp"
#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace sakia::impl {

void migrate_local_folder(const LocalFolder& folder, const ClusterStores& stores) {
  namespace fs = std::filesystem;
  const fs::path old = folder.path() / "redis";
  if (!fs::exists(old / "appendonlydir") || ClusterImport::has_finished(stores)) return;
  log(LogLevel::info, "copying the cluster's state from " + old.string() + " into PostgreSQL");
  try {
    // Redis mends a torn file as it starts, and may rewrite it. So it gets a copy.
    const DraftFolder copy{folder.path() / "redis-copy"};
    fs::copy(old / "appendonlydir", copy.path() / "appendonlydir", fs::copy_options::recursive);
    Access access = folder.access();
    access.user = "default";
    // Every user can read a command line, so the password goes in a file.
    const fs::path settings = copy.path() / "redis.conf";
    replace_file(settings, "requirepass " + json_string(access.password) + "\n");
    const LocalServer server{
        LocalServer::Kind::redis, copy.path(), {access.tls, {"--include", settings}}};
    RedisReader redis{server.address(), access, stores.etcd.prefix};
    migrate_from_redis(redis, stores, [](const std::string& line) { log(LogLevel::info, line); });
  } catch (const std::exception& error) {
    throw Error{"this cluster's state is still in Redis's files, in " + old.string() +
                ", and must be copied into PostgreSQL once: " + error.what()};
  }
  log(LogLevel::info, "the cluster no longer needs " + old.string() + "; you may delete it");
}

}  // namespace sakia::impl
