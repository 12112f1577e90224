// A node's place in the cluster, kept in etcd under one lease:
//
//   PREFIX/nodes/NAME   {"format":1, "incarnation", "roles":[...], "addresses":{...}, "draining",
//                        "pid", "position", "secret_key"}
//   PREFIX/owners/APP   {"format":1, "node", "incarnation"}; its create revision is the epoch
//   PREFIX/followers/APP/PARTITION   {"format":1, "node", "incarnation"}; the partition in decimal
//
// and the deployed apps, which only their owners change, under no lease:
//
//   PREFIX/apps/APP     {"format":1, "versions":[[number, hash], ...], "broken",
//                        "claims":[[host, path, method], ...], "repeats_by_method", "salt",
//                        "spread"}
//
// and apps' secrets, as in buckets/stored_secrets.hpp, which any node changes:
//
//   PREFIX/secrets/NAME/APP
//
// Unknown fields are ignored. A node in another format is not seen, but its apps count as taken.
//
// What it assumes of etcd:
// - A lease lasts at least its time to live from each renewal, and its keys go in one revision. The
//   leader looks for ended leases every 500 ms, and grants none under 1.5 election timeouts,
//   rounded up: 2 s by default. So a dead node is gone after 2.5 s.
// - A new leader, and so a restart, gives every lease its full time again, and an election timeout.
// - A watch gives whole revisions in order and leaves none out, or says that they are compacted. It
//   promises no delay, so a view may be old. One that starts just at the compacted revision misses
//   that revision's deletions, so each starts at a revision that the view already has.
// - Revisions only rise. After etcd is restored from a backup, its revision must be raised past the
//   old one, or stores refuse the new epochs.
//
// A leader whose disk stalls can end leases early in some versions of etcd, and a virtual machine's
// clock may stand still while it is paused. So a lease only says when to stop trying: it is the
// epoch, checked by the store, that keeps a former owner from changing anything.
#pragma once

#include "net/etcd/client.hpp"
#include "net/etcd/view.hpp"

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

namespace sakia::impl {

struct MembershipSettings {
  EtcdSettings etcd;
  std::string prefix = "sakia";  ///< Names the cluster.
  std::chrono::seconds time_to_live{2};
};

/// A live node has the same name.
class NameTaken : public Error {
 public:
  using Error::Error;
};

/// The node is no longer a member, and owns nothing. It can join again as a new incarnation.
class LeaseLost : public Error {
 public:
  using Error::Error;
};

/// Renews the lease on one thread, and follows the cluster on another. Calls that change something
/// block, may be repeated, and throw as `etcd::Client` does. Thread-safe.
class Membership {
 public:
  /// Registers `self`. If its name is in use, it waits for as long as a dead node's lease could
  /// last, and then throws `NameTaken`.
  ///
  /// `on_change` is called when `view` or the lease's standing has changed, from any thread and
  /// from several at once. It must not block or throw. News of a doubt can come late, while a
  /// renewal waits for its answer, so check `lease` before each act that needs it.
  Membership(MembershipSettings settings, Member self, std::function<void()> on_change = {});
  /// Only stops renewing; see `leave`.
  ~Membership();

  /// The cluster as it is now, for one who has not joined.
  static ClusterView look(const MembershipSettings& settings);
  /// Changes `ClusterView::secrets`. None erases it.
  static void set_secret(const MembershipSettings& settings, const std::string& id,
                         const std::optional<std::string>& sealed);

  /// Never null. It goes on after the lease is lost, and stands still while etcd is away.
  [[nodiscard]] std::shared_ptr<const ClusterView> view() const;
  /// Its times are values of `uptime`.
  [[nodiscard]] LeaseTerm lease() const;

  /// Takes the app unless it has an owner, and gives its owner then. Throws `LeaseLost`.
  AppOwner claim(const std::string& app);
  /// Does nothing unless the app still has that epoch.
  void release(const std::string& app, Revision epoch);
  /// Gives the revision of the claim. Throws `LeaseLost`, or `Error` if another node has it.
  Revision claim_partition(const std::string& app, PartitionId partition);
  void release_partition(const std::string& app, PartitionId partition);
  /// These two change `ClusterView::apps`. They do nothing unless the app still has that epoch.
  void list_app(const std::string& app, Revision epoch, const AppVersions& versions,
                const AppFacts& facts = {});
  void unlist_app(const std::string& app, Revision epoch);
  /// Throws `LeaseLost`.
  void set_draining(bool is_draining);
  /// Ends the lease, so that the others see the node and its claims go at once.
  void leave();

 private:
  void join(std::chrono::seconds time_to_live);
  void stop_threads();
  void keep_renewing();
  void keep_watching();
  void publish(ClusterView view);
  /// Changes the term. If that has a new standing, it tells so and returns true.
  bool update_term(const std::function<void(LeaseTerm&)>& change);
  [[noreturn]] void throw_lost();
  /// Returns false if it is time to stop.
  bool sleep_until(Duration time);

  const std::string root_;
  const Member self_;
  const std::string own_key_;
  const std::function<void()> on_change_;
  etcd::Client client_;
  etcd::LeaseId lease_{};  ///< Constant once the threads run.

  mutable std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopping_ = false;
  std::shared_ptr<const ClusterView> view_;
  LeaseTerm term_;
  LeaseTerm::Standing told_ = LeaseTerm::Standing::held;

  std::thread renewer_;
  std::thread watcher_;
};

}  // namespace sakia::impl
