#pragma once

#include "net/etcd/membership.hpp"
#include "server/cluster/app_stores.hpp"
#include "server/cluster/node_directory.hpp"
#include "server/service.hpp"
#include "server/workers.hpp"

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>

namespace sakia::impl {

/// Carries out `plan_ownership`: claims apps, has the service take them over, and gives them up.
/// One thread uses it. What blocks runs on threads of its own, which then call
/// `NodeDirectory::on_change`.
///
/// An app is served while its node's lease is certain. When it is not, as while etcd is away, each
/// write that Redis takes shows that no standby had opened the store when it was sent. That counts
/// for `confirmed_time`, and a standby waits so long before it answers.
class OwnershipController {
 public:
  static constexpr Duration confirmed_time = std::chrono::milliseconds{500};

  /// All must outlive it.
  OwnershipController(Service& service, Membership& membership, NodeDirectory& directory,
                      AppStores& stores);
  /// Closes its apps, and waits for what is under way. It releases no claim.
  ~OwnershipController();

  /// Does not block. Returns how soon it should be called again, if nothing changes. `urgent_at` is
  /// set while the node drains: the `uptime` from which its apps take no call, however long that
  /// lasts.
  Duration step(const ClusterView& view, const LeaseTerm& lease, std::optional<Duration> urgent_at);

  /// Whether it runs no app, and no claim is being made or released.
  [[nodiscard]] bool is_idle() const;

 private:
  struct Claim;
  using ClaimPtr = std::shared_ptr<Claim>;

  ClaimPtr add(const std::string& app);
  void run(Workers& workers, const ClaimPtr& claim, void (OwnershipController::*job)(Claim&));
  void take(Claim& claim);
  void release(Claim& claim);
  void complain(const Claim& claim, const std::string& trouble);

  /// Returns why the app can no longer be run here, or else nothing.
  std::string keep_sure(const ClaimPtr& claim, const LeaseTerm& lease, bool has_side_effects);
  void publish(const ClaimPtr& claim, const ClusterView& view, const AppVersions& versions,
               const AppFacts& facts);
  void give_up(const ClaimPtr& claim);
  void tend(const ClaimPtr& claim, const ClusterView& view, const LeaseTerm& lease,
            const OwnershipMoves& moves, bool is_urgent);

  Service& service_;
  Membership& membership_;
  NodeDirectory& directory_;
  AppStores& stores_;
  const Member self_ = directory_.self();
  std::map<std::string, ClaimPtr> claims_;
  std::atomic<bool> is_stopping_{false};

  std::mutex mutex_;
  std::map<std::string, std::string> complaints_;  ///< The last about each app, until it passes.

  Workers takers_{"takers", 8};
  Workers validators_{"clerks", 4};
};

}  // namespace sakia::impl
