#include "cli/cluster/unpacked_backup.hpp"

#include "actors/apps/limits.hpp"
#include "buckets/journal/keys.hpp"
#include "buckets/journal/reader.hpp"
#include "buckets/journal/sqlite/sqlite.hpp"
#include "buckets/packing.hpp"
#include "core/backup_format.hpp"
#include "core/file.hpp"
#include "core/salted_name.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

/// The first bytes of all keys that a server stores: see keys.hpp. Those with `d` and `z` are only
/// of use to the journal that wrote them.
constexpr std::string_view known_key_kinds = "acdgiklopqrstuwxz";

std::string collections_of(const std::string& app) { return 'c' + app + '\0'; }

/// For a first write, which has nothing to erase.
class SinkBatch final : public DurableStore::Batch {
 public:
  explicit SinkBatch(ContentSink& to) : to_{to} {}

  void put(const DurableStore::Write& object) override { to_.put(object); }
  void put(DurableStore::Space space, std::string_view key, std::string_view value) override {
    to_.put(space, key, value);
  }
  void erase_objects(std::string_view /*app*/) override {}
  void erase(DurableStore::Space /*space*/, std::string_view /*key*/) override {}
  void erase(DurableStore::Space /*space*/, const DurableStore::Range& /*range*/) override {}
  bool claim(std::string_view key, std::string_view /*former*/, std::string_view value) override {
    to_.put(DurableStore::Space::records, key, value);
    return true;
  }
  void release(std::string_view /*key*/, std::string_view /*value*/) override {}

 private:
  ContentSink& to_;
};

}  // namespace

UnpackedBackup::UnpackedBackup(fs::path folder)
    : folder_{std::move(folder)}, store_{open_sqlite_store(folder_)} {
  refuse_unknown_keys();
  for (const StoredApp& app : JournalReader{[this] { return open_sqlite_store(folder_); }}.apps()) {
    apps_[app.name] = app;
  }
  find_detached_calls();
}

void UnpackedBackup::find_detached_calls() {
  using enum DurableStore::Space;
  skim(records, keys::under(keys::detached_calls), [&](const std::string& key) {
    const auto row = unpack<JournalRow>(store_->get(records, key).value());
    const auto call = RowReader{*store_, key, nullptr}.read<DetachedCall>(row);
    // On a server, a call outlives its caller's app. Any coordinator that has it will make it.
    const std::string& app = apps_.contains(call.caller) ? call.caller : call.call.app;
    detached_calls_[app].push_back({key, call.parent.request});
    return keys::under(key).before;
  });
}

std::span<const UnpackedBackup::StoredCall> UnpackedBackup::detached_calls_of(
    const std::string& app) const {
  const auto found = detached_calls_.find(app);
  return found == detached_calls_.end() ? std::span<const StoredCall>{} : found->second;
}

void UnpackedBackup::skim(DurableStore::Space space, DurableStore::Range range,
                          const std::function<std::string(const std::string&)>& visit) const {
  while (true) {
    std::optional<std::string> first;
    store_->scan(space, range, DurableStore::Order::rising, [&](std::string_view key, auto) {
      first = key;
      return false;
    });
    if (!first) return;
    range.from = visit(*first);
  }
}

void UnpackedBackup::refuse_unknown_keys() const {
  for (const auto space : {DurableStore::Space::records, DurableStore::Space::pieces}) {
    skim(space, all_keys(), [](const std::string& key) {
      if (key.find_first_of(known_key_kinds) == 0) return keys::under(key.substr(0, 1)).before;
      throw UsageError{"the backup has records of an unknown kind; use a newer Sakia"};
    });
  }
}

std::set<std::string> UnpackedBackup::names() const {
  std::set<std::string> names;
  for (const auto& [name, app] : apps_) names.insert(name);
  skim(DurableStore::Space::pieces, keys::under("c"), [&](const std::string& key) {
    const std::string name = key.substr(1, key.find('\0') - 1);
    names.insert(name);
    return keys::under(collections_of(name)).before;
  });
  const sqlite::Database database{folder_ / database_name, limits::database_lock_time};
  sqlite::Statement owners{database, "SELECT DISTINCT app FROM objects"};
  for (auto row = owners.query(); row.next();) names.emplace(row.bytes(0));
  return names;
}

void UnpackedBackup::read(const std::string& name, Spool& spool, ContentSink& to) const {
  if (const auto app = apps_.find(name); app != apps_.end()) read_deployed(app->second, to);
  copy_values(*store_, keys::under(collections_of(name)), to);
  const sqlite::Database database{folder_ / database_name, limits::database_lock_time};
  sqlite::Statement objects{database, "SELECT bucket, key FROM objects WHERE app = ?"};
  for (auto row = objects.query(name); row.next();) {
    copy_object(*store_, {name, row.bytes(0), row.bytes(1)}, spool, to);
  }
}

void UnpackedBackup::read_deployed(const StoredApp& app, ContentSink& to) const {
  const std::string key = keys::app(app.name);
  copy_values(*store_, {key, key + '\0'}, to);
  const AppNumber number = app.number;
  for (const std::string& prefix :
       {keys::with(keys::index, static_cast<std::uint64_t>(number)), keys::idempotency(number, {}),
        keys::kept(number), keys::schedules(number), keys::gates(number), keys::streams(number),
        keys::outbox_entries(number), keys::source_positions(number), keys::sinks(number)}) {
    copy_values(*store_, keys::under(prefix), to);
  }
  visit_requests(number, [&](RequestId request) {
    copy_values(*store_, keys::under(keys::request(request)), to);
  });
  for (const StoredCall& call : detached_calls_of(app.name)) {
    copy_values(*store_, keys::under(call.key), to);
  }
  for (const StoredVersion& version : app.versions) read_files(version.number, to);
}

void UnpackedBackup::visit_requests(AppNumber app,
                                    const std::function<void(RequestId)>& visit) const {
  // A connection of its own, since `visit` may use the other.
  open_sqlite_store(folder_)->scan(
      DurableStore::Space::records,
      keys::under(keys::with(keys::index, static_cast<std::uint64_t>(app))),
      DurableStore::Order::rising, [&](std::string_view key, auto) {
        visit(keys::IndexEntry{key}.request);
        return true;
      });
}

void UnpackedBackup::read_files(std::uint64_t version, ContentSink& to) const {
  const fs::path root = folder_ / "versions" / std::to_string(version) / "files";
  AppStore scratch{{limits::scratch_size, 2 * limits::app_size, folder_}};
  StoredFiles stored;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator{root}) {
    if (!file.is_regular_file()) continue;
    ObjectRef ref;
    ref.key = file.path().lexically_relative(root).string();
    if ((file.status().permissions() & fs::perms::owner_exec) != fs::perms::none) {
      ref.group = executable_group;
    }
    stored.files.push_back(scratch.make_object(std::move(ref), scratch.read_file(file.path())));
  }
  SinkBatch batch{to};
  const std::string key = keys::with(keys::files, version);
  to.put(DurableStore::Space::records, key,
         Blobs{}.write(batch, key, {}, pack(stored), Blobs::Mode::add));
}

std::uint64_t UnpackedBackup::highest_number() const {
  std::uint64_t highest = 0;
  for (const auto& [name, app] : apps_) {
    for (const StoredVersion& version : app.versions) highest = std::max(highest, version.number);
    if (const auto& undone = app.rollout.last_rollback) {
      highest = std::max(highest, undone->version.number);
    }
  }
  return highest;
}

std::map<std::string, std::uint32_t> UnpackedBackup::salts() const {
  std::map<std::string, std::uint32_t> all;
  std::set<AppTag> taken;
  for (const auto& [name, app] : apps_) {
    all[name] = free_salt(name, taken);
    taken.insert(tag_of(salted_name(name, all[name])));
  }
  return all;
}

RestoredRequests UnpackedBackup::requests() const {
  RestoredRequests all;
  for (const auto& entry : apps_) {
    visit_requests(entry.second.number, [&](RequestId request) { all.add(entry.first, request); });
    for (const StoredCall& call : detached_calls_of(entry.first)) all.add(entry.first, call.parent);
  }
  all.seal(salts());
  return all;
}

std::optional<std::string> UnpackedBackup::clock() const {
  return store_->get(DurableStore::Space::records, keys::clock);
}

std::map<std::string, std::string> UnpackedBackup::listed_apps() const {
  const fs::path file = folder_ / listed_apps_path;
  ListedApps apps;
  if (fs::exists(file) &&
      Unpacker{{}}.unpack(read_file(file), listed_apps_format, apps) != listed_apps_format) {
    throw UsageError{"the backup's list of apps is damaged, or needs a newer Sakia"};
  }
  return {apps.begin(), apps.end()};
}

}  // namespace sakia::impl
