#pragma once

#include "actors/apps/app_table.hpp"
#include "actors/apps/owned_app_state.hpp"
#include "actors/deploys/deployer.hpp"
#include "actors/partitions/node_followers.hpp"
#include "actors/partitions/terms_receiver.hpp"

#include <functional>
#include <memory>
#include <set>
#include <string>

namespace sakia::impl {

/// An app in the service of a cluster's node, under one claim as its home or as a follower. Its
/// calls get `Refusal::Kind::moved` but for the time that `vouch` gives. It belongs to the loop.
class OwnedApp {
 public:
  OwnedApp(const ServiceContext& context, AppTable& apps, LiveRequestTable& requests,
           AppUpdater& updater, AppStarter& starter, const Deployer& deployer, GateRecords& gates,
           Followers& shards, NodeFollowers& followers, TermsReceiver& terms)
      : context_{context},
        apps_{apps},
        requests_{requests},
        updater_{updater},
        starter_{starter},
        deployer_{deployer},
        gates_{gates},
        shards_{shards},
        followers_{followers},
        terms_{terms} {}

  /// Loads the app that `writer` has, if any, and resumes its requests. One that cannot be loaded
  /// shows its error. Throws `Outage` or another `Error`; otherwise `leave` must follow. `others`
  /// are as in `AppStorage`.
  Async<> take_over(std::string app, std::uint64_t epoch, std::unique_ptr<DurableStore> writer,
                    std::set<PartitionId> others, ThreadPool& pool);
  /// Instead of that: serves the partition of `writer`, once a home from `least_epoch` on has sent
  /// terms. `leave` must follow.
  void follow(const std::string& app, AppNumber number, PartitionId partition,
              std::uint64_t least_epoch, std::unique_ptr<DurableStore> writer);
  /// For a home, before it is vouched for and whenever they may have changed.
  void see_followers(const NodeFollowers::Claims& claims) { followers_.see(storage_, claims); }

  [[nodiscard]] PartitionId partition() const { return storage_->partition(); }
  [[nodiscard]] OwnedAppState state() const;
  /// Of the oldest visit or running request that is not durable, on any shard, or zero. A deploy
  /// counts as a long one.
  [[nodiscard]] Duration longest_call() const;

  /// No other node serves the app before that value of `uptime`.
  void vouch(Duration until) { storage_->sure_until = until; }
  /// Asks the store whether this is still its writer. `done` is called once, in a later job.
  void confirm(std::function<void(bool)> done);
  /// While it is leaving, it refuses new requests and versions.
  void set_leaving(bool is_leaving) { storage_->is_leaving = is_leaving; }
  /// For good: ends its executors and answers all who wait. Its requests stay as they are stored.
  void close(bool is_hand_over = false);
  /// Closes it, tries once more to store what the journal has, and takes it out of the service.
  Async<> leave(ThreadPool& pool);

 private:
  struct Closing {
    bool have_shards_closed = false;
    bool is_unloaded = false;
  };

  /// Tells the next coordinator when the app's attempts end, so that it need not assume the worst.
  Async<> hand_gates_over();
  /// Gives up after `limits::unload_time`.
  Async<> await_unloaded();

  const ServiceContext& context_;
  AppTable& apps_;
  LiveRequestTable& requests_;
  AppUpdater& updater_;
  AppStarter& starter_;
  const Deployer& deployer_;
  GateRecords& gates_;
  Followers& shards_;
  NodeFollowers& followers_;
  TermsReceiver& terms_;
  AppStoragePtr storage_;
  std::shared_ptr<Closing> closing_ = std::make_shared<Closing>();
  bool hands_gates_over_ = false;
};

}  // namespace sakia::impl
