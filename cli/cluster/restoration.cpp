#include "cli/cluster/restoration.hpp"

#include "buckets/journal/copy/cluster_records.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/server_clock.hpp"
#include "cli/cluster/draft_folder.hpp"
#include "cli/cluster/unpacked_backup.hpp"
#include "core/text.hpp"
#include "sdk/client/backup_file.hpp"

#include <algorithm>
#include <map>
#include <optional>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

void refuse_unless_empty(const ClusterImport& target) {
  if (target.is_unfinished()) return;
  const auto refuse = [](const std::string& what) {
    throw UsageError{"the cluster is not empty: " + what + "; a restore overwrites nothing, so " +
                     "give it an empty etcd and database, or another name in [cluster]"};
  };
  const ClusterView& view = target.view();
  if (!view.apps.empty()) refuse("etcd has the app " + quote(view.apps.begin()->first));
  if (!view.secrets.empty()) refuse("etcd has the secret " + quote(view.secrets.begin()->first));
  for (const auto& [app, epoch] : target.epochs()) {
    if (app == cluster_records::store || target.is_empty(app)) continue;
    refuse(target.database().name() + " has the app " + quote(app));
  }
}

/// The stores of deleted apps keep their epochs.
std::uint64_t epoch_base_for(const UnpackedBackup& backup, const ClusterImport& target) {
  std::uint64_t base = (backup.highest_number() >> cluster_records::bits_for_deploys) + 1;
  for (const auto& [app, epoch] : target.epochs()) base = std::max(base, epoch);
  return base;
}

void fill_etcd(const UnpackedBackup& backup, ClusterImport& target, const std::string& root) {
  etcd::Client& etcd = target.etcd();
  // A restore that has not finished may have been of another file.
  for (const auto& [app, versions] : target.view().apps) etcd.set(root + "apps/" + app, {});
  for (const auto& [id, sealed] : target.view().secrets) etcd.set(root + "secrets/" + id, {});

  std::map<std::string, std::string> listed = backup.listed_apps();
  for (const auto& [name, salt] : backup.salts()) target.list_app(name, listed[name], salt);
  for (const auto& [id, sealed] : backup.secrets()) etcd.set(root + "secrets/" + id, sealed);
  std::optional<std::string> clock = backup.clock();
  if (clock) {
    ClockAnchor anchor = ClockAnchor::decode(*clock);
    anchor.node.clear();  // A new node of that name has not been keeping it fresh.
    clock = anchor.encode();
  }
  etcd.set(root + "clock", clock);
}

}  // namespace

std::string restore_from_backup(const fs::path& backup_file, const ClusterStores& stores) try {
  ClusterImport target{stores, "sakia restore"};
  refuse_unless_empty(target);
  const DraftFolder draft{stores.scratch_folder / "restore-draft"};
  remote::unpack_backup(backup_file, draft.path());
  const UnpackedBackup backup{draft.path()};
  const std::uint64_t epoch_base = epoch_base_for(backup, target);
  const RestoredRequests requests = backup.requests();

  target.begin();
  for (const std::string& name : backup.names()) {
    target.copy(name, epoch_base, [&](ContentSink& to) { backup.read(name, target.spool(), to); });
  }
  const std::string root = stores.etcd.prefix + '/';
  fill_etcd(backup, target, root);
  target.etcd().set(root + cluster_records::restored_requests_sign,
                    requests.is_empty() ? std::nullopt : std::optional<std::string>{"1"});
  target.finish([&](ContentSink& to) {
    to.put(DurableStore::Space::records, cluster_records::epoch_base, keys::with({}, epoch_base));
    requests.write(to);
  });
  return "restored and checked " + counted(backup.apps().size(), "app") + "\n" +
         remote::describe_secret_keys(backup.secrets());
} catch (const fs::filesystem_error& error) {
  throw Error{"cannot restore: " + error.path1().string() + ": " + error.code().message()};
}

}  // namespace sakia::impl
