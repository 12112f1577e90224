#pragma once

#include "actors/service/service.hpp"
#include "net/async/strand.hpp"
#include "net/async/turn_queue.hpp"
#include "net/etcd/membership.hpp"
#include "server/cluster/app_stores.hpp"
#include "server/cluster/claim_tasks.hpp"
#include "server/cluster/follow_controller.hpp"
#include "server/cluster/node_directory.hpp"
#include "server/cluster/ownership_policy.hpp"

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace sakia::impl {

/// Carries out what the `OwnershipPolicy` decides. The cluster's thread makes its calls, and waits
/// while they run on the loop, where all its state lives. Calls to etcd and PostgreSQL run on
/// pools; when one has ended, `NodeDirectory::on_change` asks for the next step.
class OwnershipController final : OwnershipPolicy::Apps {
 public:
  struct Progress {
    Duration pause{};      ///< Until the next step, if nothing changes.
    bool is_idle = false;  ///< In a drain: it runs nothing, and makes or releases no claim.
  };

  /// All must outlive it.
  OwnershipController(Service& service, Membership& membership, NodeDirectory& directory,
                      AppStores& stores);
  /// Closes its apps, and waits for what is under way. It releases no claim.
  ~OwnershipController();

  /// `urgent_at` is as in `OwnershipPolicy::Situation`. While nothing changes, it looks at no app.
  Progress step(const ClusterView& view, bool is_new_view, const LeaseTerm& lease,
                std::optional<Duration> urgent_at);

 private:
  [[nodiscard]] OwnedAppState state(const std::string& app) const override;
  [[nodiscard]] Duration longest_call(const std::string& app) const override;

  void vouch_for_all();
  /// Tells the node's apps who follows them.
  void show_followers(const ClusterView& view);
  /// Has the node follow other apps. Returns as `step` does.
  Duration step_partitions(const ClusterView& view, const LeaseTerm& lease, bool is_draining);

  void carry_out(const std::string& app, OwnershipPolicy::Take take);
  void carry_out(const std::string& app, OwnershipPolicy::Vouch vouch);
  void carry_out(const std::string& app, OwnershipPolicy::Confirm confirm);
  void carry_out(const std::string& app, OwnershipPolicy::Publish publish);
  void carry_out(const std::string& app, OwnershipPolicy::SetLeaving set);
  void carry_out(const std::string& app, const OwnershipPolicy::Close& close);
  void carry_out(const std::string& app, OwnershipPolicy::Release release);

  void on_failed(const std::string& app, const std::string& trouble);
  Async<> take(std::string app);
  /// It blocks. If the app must not run, its callers are told why.
  std::unique_ptr<DurableStore> open_writer(const std::string& app, Revision epoch,
                                            std::function<void(const std::string&)> on_lost);
  Async<> release(std::string app, OwnershipPolicy::Release order);
  Async<> publish(std::string app, OwnershipPolicy::Publish order);
  /// Runs `work` on the pool, unless the controller is stopping by then, which throws.
  Async<> call_out(ThreadPool& pool, Strand::Job work);
  Async<> stop();

  Service& service_;
  Strand& strand_ = service_.strand();
  Membership& membership_;
  NodeDirectory& directory_;
  AppStores& stores_;
  const Member self_ = directory_.self();
  OwnershipPolicy policy_{self_, *this};
  FollowController partitions_{service_, membership_, directory_, stores_};
  std::map<std::string, std::unique_ptr<OwnedApp>> apps_;
  Duration lease_end_{};  ///< At the last step.
  ClaimTasks tasks_{strand_, directory_, std::bind_front(&OwnershipController::on_failed, this)};

  static constexpr std::size_t most_takes = 8;
  /// So the first apps of a large take-over serve before the last are loaded.
  TurnQueue take_turns_{strand_, most_takes};
  ThreadPool takers_{most_takes};
  ThreadPool releasers_{4};  ///< They also publish.
};

}  // namespace sakia::impl
