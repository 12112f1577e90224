#pragma once

#include "actors/service/service.hpp"
#include "net/async/strand.hpp"
#include "net/etcd/membership.hpp"
#include "server/cluster/app_stores.hpp"
#include "server/cluster/claim_tasks.hpp"
#include "server/cluster/follow_policy.hpp"
#include "server/cluster/node_directory.hpp"

#include <map>
#include <memory>
#include <set>
#include <string>

namespace sakia::impl {

/// Carries out what the `FollowPolicy` decides, as a part of the `OwnershipController`. Its state
/// lives on the loop, and its calls to etcd and PostgreSQL run on a pool.
class FollowController {
 public:
  /// All must outlive it.
  FollowController(Service& service, Membership& membership, NodeDirectory& directory,
                   AppStores& stores);
  FollowController(const FollowController&) = delete;
  ~FollowController();

  // These are for the loop.

  /// As in `FollowPolicy`.
  Duration step(const FollowPolicy::Situation& situation);
  [[nodiscard]] std::set<std::string> followed() const { return policy_.followed(); }
  /// Before it is destroyed: closes its apps, and waits for what is under way. It releases no
  /// claim.
  Async<> stop();

 private:
  void carry_out(const std::string& app, FollowPolicy::Follow follow);
  void carry_out(const std::string& app, FollowPolicy::Vouch vouch);
  void carry_out(const std::string& app, FollowPolicy::Confirm confirm);
  void carry_out(const std::string& app, FollowPolicy::Leave leave);
  void carry_out(const std::string& app, const FollowPolicy::Close& close);
  void carry_out(const std::string& app, FollowPolicy::Release release);

  Async<> follow(std::string app);
  /// Gives the least epoch of a home whose terms count. It blocks.
  std::uint64_t claim(const std::string& app, PartitionId partition);
  Async<> release(std::string app, PartitionId partition);

  Service& service_;
  Strand& strand_ = service_.strand();
  Membership& membership_;
  NodeDirectory& directory_;
  AppStores& stores_;
  FollowPolicy policy_;
  std::map<std::string, std::unique_ptr<OwnedApp>> apps_;
  ClaimTasks tasks_{strand_, directory_, [this](const std::string& app, const std::string&) {
                      policy_.on_failed(app, uptime());
                    }};
  ThreadPool pool_{2};
};

}  // namespace sakia::impl
