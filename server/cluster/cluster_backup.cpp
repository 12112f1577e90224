#include "server/cluster/cluster_backup.hpp"

#include "actors/apps/limits.hpp"
#include "actors/apps/version_folder.hpp"
#include "buckets/journal/copy/batch_writer.hpp"
#include "buckets/journal/copy/cluster_records.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/postgres/postgres_database.hpp"
#include "buckets/journal/reader.hpp"
#include "buckets/packing.hpp"
#include "buckets/stored_secrets.hpp"
#include "core/backup_format.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

/// A server has the secrets and the clock in its database.
void copy_from_etcd(const MembershipSettings& cluster, const fs::path& draft, ContentSink& to) {
  using enum DurableStore::Space;
  const std::string root = cluster.prefix + '/';
  ListedApps apps;
  for (const etcd::Entry& entry : etcd::Client{cluster.etcd}.list(root).entries) {
    std::string_view name = std::string_view{entry.key}.substr(root.size());
    const std::string_view folder = take_until(name, '/');
    const std::string value = entry.value.value_or("");
    if (folder == "apps") apps.emplace_back(name, value);
    if (folder == "secrets") to.put(pieces, std::string{secrets_prefix}.append(name), value);
    if (folder == "clock") to.put(records, keys::clock, value);
  }
  const fs::path file = draft / listed_apps_path;
  fs::create_directories(file.parent_path());
  replace_file(file, Packer{}.pack(listed_apps_format, apps).bytes);
}

/// A node that is only a gateway joins whichever database its file names. An app's store is there
/// before etcd lists a version, and stays, so `earlier` must be older than `database`.
void refuse_other_database(const ClusterView& earlier, const PostgresDatabase& database) {
  for (const auto& [app, versions] : earlier.apps) {
    if (versions.empty() || database.has_store(app)) continue;
    throw Error{database.name() + " does not have the app " + quote(app) +
                ", which etcd lists; name the cluster's own database in this node's file"};
  }
}

/// A server has its versions' files in folders. Adds those to `folders`.
void copy_code(JournalReader& from, const fs::path& draft, std::set<fs::path>& folders) {
  for (const StoredApp& app : from.apps()) {
    for (const StoredVersion& version : app.versions) {
      AppStore scratch{{limits::scratch_size, 2 * limits::app_size, draft}};
      std::vector<ObjectPtr> files = from.files(version.number, scratch);
      if (files.empty() || check_upload(files) != version.hash) {
        throw Error{"the version " + printable(version.hash) + " of " + quote(app.name) +
                    " is damaged; deploy the app again, or delete it"};
      }
      VersionFolder{draft, version.number}.write(files);
      folders.insert(fs::path{"versions"} / std::to_string(version.number) / "files");
    }
  }
}

}  // namespace

BackupDraft draft_cluster_backup(const MembershipSettings& cluster,
                                 const PostgresSettings& postgres, const fs::path& draft,
                                 const std::atomic<bool>& is_stopping) {
  const auto check_not_stopping = [&] {
    if (is_stopping) throw Error{"the node is leaving the cluster; ask another gateway"};
  };
  BackupDraft contents{cluster_backup_line, {fs::path{listed_apps_path}.parent_path()}};
  // Versions' numbers and requests' IDs are unique in a cluster, so no two apps have the same key.
  const auto database = open_sqlite_store(draft);
  BatchWriter writer{*database, check_not_stopping};
  Spool spool{draft};

  const ClusterView earlier = Membership::look(cluster);
  const PostgresDatabase moment = PostgresDatabase{postgres, cluster.prefix}.snapshot();
  if (const std::string command = moment.unfinished_command(); !command.empty()) {
    throw Error{"`" + one_line(command) + "` has not finished"};
  }
  refuse_other_database(earlier, moment);
  const auto stores = moment.stores();
  copy_from_etcd(cluster, draft, writer);
  for (const PostgresDatabase::Store& listed : stores) {
    if (listed.app == cluster_records::store) continue;
    check_not_stopping();
    const auto open = [&] { return moment.open_reader(listed.app); };
    const auto store = open();
    const DurableStore::Range code = keys::under(keys::files);
    copy_values(*store, {all_keys().from, code.from}, writer);
    copy_values(*store, {code.before, all_keys().before}, writer);
    copy_objects(*store, spool, writer);
    JournalReader reader{open};
    copy_code(reader, draft, contents.folders);
  }
  writer.flush();
  return contents;
}

}  // namespace sakia::impl
