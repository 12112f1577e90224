#pragma once

#include "actors/deploys/app_updater.hpp"
#include "actors/partitions/followers.hpp"
#include "actors/partitions/partition_roster.hpp"
#include "actors/partitions/remote_follower.hpp"
#include "actors/requests/stored_requests.hpp"

#include <map>
#include <memory>

namespace sakia::impl {

/// The home's side of partitions on other nodes. It keeps a link to each that has a claim, and
/// **adopts** the others: it fences their writers, and resumes what they have left running.
class NodeFollowers {
 public:
  using Claims = PartitionRoster::Claims;

  NodeFollowers(const ServiceContext& context, const AppTable& apps,
                const LiveRequestTable& requests, Followers& followers, AppUpdater& updater,
                StoredRequests& stored, ChildOutbox& outbox)
      : context_{context},
        apps_{apps},
        requests_{requests},
        followers_{followers},
        updater_{updater},
        stored_{stored},
        outbox_{outbox} {}

  /// Null while there is no way to other nodes.
  void reach_with(TermsCarrier* carrier) { carrier_ = carrier; }
  /// Takes all the claims that etcd has for the app of that storage.
  void see(const AppStoragePtr& storage, const Claims& claims);
  /// Once the storage is closed.
  void forget(const AppStorage& storage);

 private:
  struct Partition {
    ServedAppPtr app;  ///< That `link` is for. Both are null while it is not deployed.
    std::shared_ptr<RemoteFollower> link;
  };
  struct OfApp {
    PartitionRoster roster;
    std::map<PartitionId, Partition> partitions;
  };

  [[nodiscard]] std::shared_ptr<RemoteFollower> link_to(const AppStoragePtr& storage,
                                                        const Claims& claims, PartitionId id) const;
  void relink(Partition& partition, const ServedAppPtr& app, std::shared_ptr<RemoteFollower> link);
  /// Renews all terms, and does so again soon.
  void tick();
  /// Tries until it has, or the app has left.
  Async<> adopt(AppStoragePtr storage, PartitionId partition);
  /// These two need the updater's turn.
  Async<> resume(const AppStoragePtr& storage, PartitionId partition);
  Async<std::size_t> resume_requests(ServedAppPtr app, PartitionId partition);

  const ServiceContext& context_;
  const AppTable& apps_;
  const LiveRequestTable& requests_;
  Followers& followers_;
  AppUpdater& updater_;
  StoredRequests& stored_;
  ChildOutbox& outbox_;
  TermsCarrier* carrier_ = nullptr;
  std::map<const AppStorage*, OfApp> by_storage_;
  bool is_ticking_ = false;
  Duration next_write_{};  ///< By `uptime`.
};

}  // namespace sakia::impl
