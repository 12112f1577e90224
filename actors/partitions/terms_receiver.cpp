#include "actors/partitions/terms_receiver.hpp"

#include "core/log.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// The versions that new calls get.
std::vector<std::uint64_t> versions_with_traffic(const StoredApp& record) {
  std::vector<std::uint64_t> numbers{record.versions.back().number};
  if (record.rollout.candidate != 0) numbers.push_back(record.rollout.candidate);
  return numbers;
}

}  // namespace

void TermsReceiver::open(const AppStoragePtr& storage, AppNumber app) {
  AppCommons commons = ServedApp{storage, StoredApp{app, storage->app}}.commons();
  partitions_[storage->partition()] = std::make_shared<Partition>(
      Partition{storage, std::move(commons), HeldLease{storage->epoch}});
}

void TermsReceiver::on_terms(std::string_view bytes, Reply<std::string> reply) {
  NodeTerms terms = decode_terms(bytes);
  const auto found = partitions_.find(terms.partition);
  if (found == partitions_.end()) return reply(app_has_moved(terms.record.name));
  const PartitionPtr partition = found->second;
  const AppNumber app = partition->commons.slot->number;
  if (terms.record.number < app) return reply(app_has_moved(terms.record.name));
  if (terms.is_deleted || terms.record.number > app) return on_deleted(partition, std::move(reply));
  const bool is_new_home = terms.stamp.epoch != partition->lease.epoch();
  const bool has_lapsed = !partition->storage->has_terms();
  if (context_.is_stopping() || !partition->lease.take(terms.stamp)) {
    return reply(Refusal{Refusal::Kind::conflict, "the partition has later terms"});
  }

  terms.question.releases = std::move(terms.releases);
  // A home may have retried any of them without this node's answer.
  terms.question.releases_all = is_new_home || has_lapsed;
  if (is_new_home || terms.revision != partition->terms.revision) ++partition->revision;
  partition->terms = std::move(terms);
  following_.on_terms(terms_of(*partition, nullptr), [partition, stamp = partition->terms.stamp,
                                                      reply = std::move(reply)](auto report) {
    // The home must keep those that it may begin to use before the next report.
    for (const std::uint64_t version : partition->terms.versions) report.active_requests[version];
    report.admitted = {partition->commons.admitted->count, partition->commons.admitted->bytes};
    partition->lease.on_reporting(stamp, uptime());
    reply(encode(std::move(report)));
  });
  load_missing(partition);
}

void TermsReceiver::on_deleted(const PartitionPtr& partition, Reply<std::string> reply) {
  const AppStoragePtr storage = partition->storage;
  close(*storage);
  partition->terms.versions.clear();
  const FollowerTerms last{.record = {partition->commons.slot->number}, .is_deleted = true};
  following_.on_terms(last, [this, storage, reply = std::move(reply)](const auto&) {
    storage->is_deleted = true;
    context_.cluster->on_change();
    reply(app_has_moved(storage->app));
  });
}

FollowerTerms TermsReceiver::terms_of(const Partition& partition, const VersionPtr& loaded) const {
  const NodeTerms& given = partition.terms;
  const auto is_here = [&](std::uint64_t number) {
    return apps_.find_version(number) || (loaded && loaded->stored.number == number);
  };
  FollowerTerms terms{given.record, partition.revision};
  terms.takes_calls = given.takes_calls && !partition.storage->journal.is_failing() &&
                      std::ranges::all_of(versions_with_traffic(given.record), is_here);
  terms.commons = partition.commons;
  terms.storage = partition.storage;
  terms.end = partition.lease.end();
  terms.elsewhere = given.elsewhere;
  terms.question = given.question;
  terms.slots = given.slots;
  if (loaded) terms.loaded.push_back(loaded);
  return terms;
}

void TermsReceiver::load_missing(const PartitionPtr& partition) {
  const StoredApp& record = partition->terms.record;
  if (!partition->terms.takes_calls || uptime() < partition->next_load) return;
  for (const std::uint64_t number : versions_with_traffic(record)) {
    const auto stored = std::ranges::find(record.versions, number, &StoredVersion::number);
    if (stored == record.versions.end() || apps_.find_version(number)) continue;
    if (partition->loading.insert(number).second) context_.strand.spawn(load(partition, *stored));
  }
}

Async<> TermsReceiver::load(PartitionPtr partition, StoredVersion stored) {
  const std::string& name = partition->storage->app;
  VersionPtr version;
  try {
    version = co_await loader_.load(name, stored, context_.builders);
  } catch (const std::exception& error) {
    partition->next_load = uptime() + limits::follower_reload_pause;
    log(LogLevel::warn,
        "the version " + stored.hash +
            " cannot be loaded here, so its calls go to the app's home: " + error.what(),
        {name});
  }
  partition->loading.erase(stored.number);
  if (!version) co_return;
  const bool is_wanted = !partition->storage->is_closed &&
                         std::ranges::count(partition->terms.versions, stored.number) > 0;
  if (!is_wanted) {
    context_.node.retire(version->handle, [] {});
    co_return;
  }
  ++partition->revision;
  FollowerTerms terms = terms_of(*partition, version);
  following_.adopt(apps_.find(name), terms);
  log(LogLevel::info, "following the version " + stored.hash, {name});
}

}  // namespace sakia::impl
