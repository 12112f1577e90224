// The two commands that fill a stopped cluster.
#include "cli/cluster/commands.hpp"
#include "cli/cluster/local_stores.hpp"
#include "cli/cluster/migration.hpp"
#include "cli/cluster/restoration.hpp"
#include "cli/console.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "sdk/client/backup_file.hpp"

namespace sakia::impl {
namespace {

/// As `sakia serve` would read it.
ServerConfig node_config_in(const Arguments& given) {
  if (!given.has("--config")) throw UsageError{"name a node's settings, with --config FILE"};
  Words options{"--config", given.text("--config")};
  if (given.has("--data-dir"))
    options.insert(options.end(), {"--data-dir", given.text("--data-dir")});
  ServerConfig config = read_config(options);
  if (config.cluster) return config;
  throw UsageError{quote(given.text("--config")) + " has no [cluster]; name a node's settings"};
}

ClusterStores stores_of(const ServerConfig& node) {
  const std::filesystem::path& data = node.service.node.data_folder;
  return {{node.cluster->etcd, node.cluster->name},
          node.cluster->postgres,
          data.empty() ? default_data_folder() : data};
}

void restore_local_cluster(const std::string& file, const Arguments& given) {
  if (given.has("--config") || !given.has("--data-dir")) {
    throw UsageError{
        "--cluster is for the folder of \"sakia cluster up\"; write: sakia restore FILE --cluster "
        "--data-dir DIR"};
  }
  const std::string data = given.text("--data-dir");
  remote::check_backup(file);
  LocalServer::check_installed();
  const LocalFolder folder{data, {}};
  const LocalStores stores{folder};
  console().print(restore_from_backup(file, stores.as_cluster(folder)));
  console().print("to start: sakia cluster up --data-dir " + one_line(data) + "\n");
}

}  // namespace

ExitStatus migrate_cluster(const Arguments& given) {
  const ServerConfig config = node_config_in(given);
  const ClusterSettings& cluster = *config.cluster;
  if (cluster.redis_address.empty()) {
    throw UsageError{quote(given.text("--config")) + " has no \"redis\" in [cluster]; add the " +
                     "Redis that the cluster has used, beside \"postgres\""};
  }
  RedisReader redis{cluster.redis_address, cluster.redis_access, cluster.name};
  migrate_from_redis(redis, stores_of(config),
                     [](const std::string& line) { console().print(line + "\n"); });
  console().print("start the nodes; they no longer need Redis\n");
  return ExitStatus::success;
}

ExitStatus restore_cluster(const Arguments& given) {
  const std::string file = given.required("FILE");
  if (given.flag("--cluster")) {
    restore_local_cluster(file, given);
  } else {
    const ClusterStores stores = stores_of(node_config_in(given));
    remote::check_backup(file);
    console().print(restore_from_backup(file, stores));
    console().print("start the nodes\n");
  }
  return ExitStatus::success;
}

}  // namespace sakia::impl
