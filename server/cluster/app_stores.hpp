#pragma once

#include "actors/apps/ownership.hpp"
#include "buckets/journal/copy/restored_requests.hpp"
#include "buckets/journal/postgres/postgres_database.hpp"

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace sakia::impl {

/// PostgreSQL does not have all that was stored of an app, which must not run until an operator
/// has acted.
class AppStopped : public Error {
 public:
  using Error::Error;
};

/// Opens the stores of a cluster's apps in PostgreSQL. It must outlive them. Its calls and theirs
/// block, and throw `Outage` or another `Error`. Thread-safe.
///
/// Once one of them has waited for PostgreSQL in vain, one at a time tries a trivial statement and
/// the others fail at once, so that callers do not queue up behind a dead server.
class AppStores {
 public:
  AppStores(PostgresSettings settings, const std::string& cluster);

  /// Whether PostgreSQL lets this node in, is set up as it must be, and has the `deployed` apps.
  /// Unsafe settings may pass, as during a failover, so they are an `Outage` unless `is_strict`.
  void check(const std::vector<std::string>& deployed, bool is_strict);
  /// Reads what `sakia restore` has noted, if it has filled the cluster. Call it before any writer
  /// is opened.
  RestoredRequests read_restored();
  /// The epoch of the claim that etcd made at that revision.
  [[nodiscard]] std::uint64_t epoch_of(std::uint64_t claim) const { return epoch_base_ + claim; }

  /// It sees all that was acknowledged before its first call, and all that this node writes.
  std::unique_ptr<DurableStore> open_reader(const std::string& app);
  /// For functions, which an outage should cost no attempt: the store's reading of objects waits
  /// for PostgreSQL until `stop_waiting`, and sees all that was acknowledged before.
  std::unique_ptr<DurableStore> open_patient_reader(const std::string& app);
  void stop_waiting() { is_stopping_ = true; }
  /// A write that throws has changed nothing, or else no later one will. `on_lost` is called once,
  /// within a call, when no write can succeed any more: the store has a later writer, or does not
  /// hold what this one was told. Throws `AppStopped`, also for an app that `is_deployed` by etcd
  /// and that PostgreSQL has never had.
  std::unique_ptr<DurableStore> open_writer(const std::string& app, std::uint64_t claim,
                                            std::function<void(const std::string&)> on_lost,
                                            bool is_deployed);

  struct OpenPartition {
    AppNumber app{};
    std::unique_ptr<DurableStore> writer;
  };
  /// For a follower of the app that is deployed now. `on_lost` is as for `open_writer`.
  OpenPartition open_partition(const std::string& app, PartitionId partition,
                               std::function<void(const std::string&)> on_lost);
  /// These two are as in `PostgresDatabase`.
  void close_partition(const std::string& app, PartitionId partition);
  std::set<PartitionId> partitions(const std::string& app);

  /// Erases all that is left of an app that is not deployed. Returns false if it is.
  bool erase_remains(const std::string& app, std::uint64_t claim);

 private:
  class Store;
  class PatientReader;

  void refuse_if_unfinished() const;
  [[noreturn]] void throw_missing(const std::string& app) const;
  void reach(const std::function<void()>& call);
  void outwait(const std::function<void()>& call);

  const std::string cluster_;
  const PostgresDatabase database_;

  std::atomic<std::uint64_t> epoch_base_{0};
  std::atomic<bool> is_stopping_{false};
  std::mutex mutex_;
  std::string outage_;  ///< Empty while PostgreSQL answers.
  Duration next_try_{};
  /// The writers whose last batch had an unknown outcome, by their apps. It may be visible and on
  /// no standby, so until it is settled nothing that is read of that app may be told to a caller.
  std::map<std::string, const Store*> unsettled_;
};

}  // namespace sakia::impl
