#include "cli/cluster/migration.hpp"

#include "buckets/journal/copy/cluster_records.hpp"
#include "buckets/journal/keys.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>
#include <map>

namespace sakia::impl {
namespace {

using RedisStores = std::map<std::string, RedisReader::StoreState>;

std::string migrated_epoch_key(const std::string& app) {
  return std::string{cluster_records::migrated_epochs} + app;
}

/// A coordinator opens an app's store with a new epoch before it changes anything.
void refuse_if_used(const ClusterImport& target) {
  if (target.is_unfinished()) return;
  const auto notes = target.database().open_reader(cluster_records::store);
  for (const auto& [app, epoch] : target.epochs()) {
    if (app == cluster_records::store) continue;
    const auto migrated = notes->get(DurableStore::Space::records, migrated_epoch_key(app));
    if (migrated ? keys::last_number(*migrated) == epoch : target.is_empty(app)) continue;
    throw Error{"the cluster has already run on " + target.database().name() + ", with the app " +
                quote(app) + ", and a migration would overwrite that; to go on from there, " +
                "start the nodes, and to start over, name an empty database"};
  }
}

/// With another Redis, the cluster would forget its apps. In another etcd, no live node would show.
void refuse_other_stores(const ClusterImport& target, const RedisStores& stores,
                         const std::string& cluster) {
  const ClusterView& view = target.view();
  for (const auto& [app, versions] : view.apps) {
    if (versions.empty() || stores.contains(app)) continue;
    throw Error{"etcd lists the app " + quote(app) + ", and Redis has nothing of it; name the " +
                "cluster's own Redis or, if the app is lost, delete the key " +
                quote(cluster + "/apps/" + app) + " in etcd"};
  }
  for (const auto& [app, state] : stores) {
    if (state.epoch <= view.revision) continue;
    throw Error{"Redis has the app " + quote(app) + " from etcd's revision " +
                std::to_string(state.epoch) + ", and this etcd is only at " +
                std::to_string(view.revision) +
                "; name the cluster's own etcd or, if that is lost, raise the new one's revision"};
  }
}

}  // namespace

void migrate_from_redis(RedisReader& redis, const ClusterStores& stores,
                        const std::function<void(const std::string&)>& report) {
  ClusterImport target{stores, "sakia cluster migrate"};
  refuse_if_used(target);
  const RedisStores found = redis.stores();
  refuse_other_stores(target, found, stores.etcd.prefix);

  target.begin();
  std::map<std::string, std::uint64_t> epochs = target.epochs();
  epochs.erase(cluster_records::store);
  std::uint64_t apps = 0;
  for (const auto& entry : found) {
    const std::string& app = entry.first;
    // A deleted app's store is empty, but its epoch still fences its former coordinators.
    epochs[app] = std::max(epochs[app], entry.second.epoch);
    const std::uint64_t size = target.copy(
        app, epochs[app], [&](ContentSink& to) { redis.read(app, target.spool(), to); });
    if (size == 0) continue;
    if (!target.view().apps.contains(app)) target.list_app(app, {});
    report("copied and checked the app " + quote(app) + ", " + format_size(size));
    ++apps;
  }
  if (redis.stores() != found) {
    throw Error{"a node has written to Redis meanwhile; stop all nodes, and migrate again"};
  }
  target.finish([&](ContentSink& to) {
    for (const auto& [app, epoch] : epochs) {
      to.put(DurableStore::Space::records, migrated_epoch_key(app), keys::with({}, epoch));
    }
  });
  report("migrated " + counted(apps, "app") + " from Redis to " + target.database().name());
}

}  // namespace sakia::impl
