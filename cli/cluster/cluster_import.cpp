#include "cli/cluster/cluster_import.hpp"

#include "buckets/journal/copy/batch_writer.hpp"
#include "buckets/journal/copy/cluster_records.hpp"
#include "buckets/journal/reader.hpp"
#include "core/clock.hpp"
#include "core/text.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>
#include <utility>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// No call waits for these commands, so a busy server may take its time.
MembershipSettings with_patience(MembershipSettings settings) {
  settings.etcd.answer_time = 10s;
  return settings;
}

PostgresSettings with_patience(PostgresSettings settings) {
  settings.patience = 30s;
  return settings;
}

/// A node that was killed stays in etcd until its lease ends.
ClusterView view_of_stopped(const MembershipSettings& cluster) {
  constexpr Duration longest_lease = 6s;
  for (const Duration deadline = uptime() + longest_lease;; std::this_thread::sleep_for(100ms)) {
    ClusterView view = Membership::look(cluster);
    if (view.members.empty()) return view;
    if (uptime() < deadline) continue;
    throw Error{"the node " + quote(view.members.begin()->first) +
                " is alive; stop all nodes of the cluster first"};
  }
}

std::map<std::string, std::uint64_t> epochs_in(const PostgresDatabase& database) {
  std::map<std::string, std::uint64_t> epochs;
  for (const auto& store : database.stores()) epochs[store.app] = store.epoch;
  return epochs;
}

void erase_contents(DurableStore& store, const std::string& app) {
  store.write([&](DurableStore::Batch& batch) {
    batch.erase(DurableStore::Space::records, all_keys());
    batch.erase(DurableStore::Space::pieces, all_keys());
    batch.erase_objects(app);
  });
}

}  // namespace

bool ClusterImport::has_finished(const ClusterStores& stores) {
  const PostgresDatabase database{with_patience(stores.postgres), stores.etcd.prefix};
  const auto records = database.open_reader(cluster_records::store);
  return database.unfinished_command().empty() &&
         records->get(DurableStore::Space::records, cluster_records::filled);
}

ClusterImport::ClusterImport(const ClusterStores& stores, std::string command)
    : membership_{with_patience(stores.etcd)},
      command_{std::move(command)},
      view_{view_of_stopped(membership_)},
      database_{with_patience(stores.postgres), membership_.prefix},
      etcd_{membership_.etcd},
      spool_{stores.scratch_folder} {
  const std::string unfinished = database_.unfinished_command();
  is_unfinished_ = !unfinished.empty();
  if (is_unfinished_ && unfinished != command_) {
    throw Error{"`" + one_line(unfinished) + "` has not finished in " + database_.name() +
                "; run that again, or name an empty database"};
  }
  epochs_ = epochs_in(database_);
}

bool ClusterImport::is_empty(const std::string& app) const {
  const auto store = database_.open_reader(app);
  bool has_any = false;
  for (const auto space : {DurableStore::Space::records, DurableStore::Space::pieces}) {
    store->scan(space, all_keys(), DurableStore::Order::rising, [&](auto, auto) {
      has_any = true;
      return false;
    });
  }
  if (!has_any) store->list_objects([&](const DurableStore::Name&) { has_any = true; });
  return !has_any;
}

void ClusterImport::refuse_if_changed() const {
  const ClusterView now = view_of_stopped(membership_);
  if (now.apps == view_.apps && now.secrets == view_.secrets && epochs_in(database_) == epochs_ &&
      database_.unfinished_command() == (is_unfinished_ ? command_ : "")) {
    return;
  }
  throw Error{"a node or another command has used the cluster since `" + command_ +
              "` began, so this one has changed nothing; run it again if it is still needed"};
}

void ClusterImport::begin() {
  // The mark keeps nodes from starting, and lets the next run erase everything.
  refuse_if_changed();
  cluster_writer_ = database_.open_writer(cluster_records::store, 1);
  database_.set_unfinished_command(command_);
  view_of_stopped(membership_);  // One may have started before it could see that.
  erase_contents(*cluster_writer_, cluster_records::store);
  for (const auto& [app, epoch] : epochs_) {
    if (app != cluster_records::store) erase_contents(*database_.open_writer(app, epoch), app);
  }
}

std::uint64_t ClusterImport::copy(const std::string& app, std::uint64_t epoch, const Read& read) {
  return fill(*database_.open_writer(app, epoch), app, read);
}

std::uint64_t ClusterImport::fill(PostgresStore& store, const std::string& app, const Read& read) {
  BatchWriter writer{store};
  read(writer);
  writer.flush();

  ContentDigest found;
  const auto reader = database_.open_reader(app);
  copy_values(*reader, all_keys(), found);
  copy_objects(*reader, spool_, found);
  if (found == writer.digest()) return found.size();
  throw Error{database_.name() + " does not give back what was written for the app " + quote(app) +
              "; run `" + command_ + "` again"};
}

void ClusterImport::list_app(const std::string& app, const std::string& record,
                             std::uint32_t salt) {
  for (const StoredApp& stored : JournalReader{[&] { return database_.open_reader(app); }}.apps()) {
    AppVersions versions;
    for (const StoredVersion& version : stored.versions) versions[version.number] = version.hash;
    auto json = nlohmann::json::parse(record, nullptr, false);
    if (!json.is_object() || json["format"] != 1) json = nlohmann::json::object({{"format", 1}});
    json["versions"] = versions;
    json["salt"] = salt;
    etcd_.set(membership_.prefix + "/apps/" + app, json.dump());
  }
}

void ClusterImport::finish(const Read& read_records) {
  view_of_stopped(membership_);
  try {
    fill(*cluster_writer_, cluster_records::store, [&](ContentSink& to) {
      read_records(to);
      to.put(DurableStore::Space::records, cluster_records::filled, {});
    });
  } catch (const Fenced&) {
    throw Error{"another `" + command_ + "` has begun meanwhile"};
  }
  database_.set_unfinished_command({});
}

}  // namespace sakia::impl
