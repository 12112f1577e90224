#pragma once

#include "actors/deploys/app_admin.hpp"
#include "actors/deploys/deployer.hpp"
#include "actors/partitions/following.hpp"
#include "actors/partitions/node_followers.hpp"
#include "actors/partitions/shard_child_host.hpp"
#include "actors/partitions/terms_receiver.hpp"
#include "actors/requests/local_child_host.hpp"
#include "actors/requests/request_canceller.hpp"
#include "actors/requests/request_puts.hpp"
#include "actors/schedules/schedule_runner.hpp"
#include "actors/service/collection_rows.hpp"
#include "actors/service/common_parts.hpp"
#include "actors/sources/source_runner.hpp"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Threads for work that blocks, which all shards use.
struct ServicePools {
  explicit ServicePools(std::size_t shards) : readers{2 + shards} {}

  ThreadPool readers;
  ThreadPool builders{4};
  ThreadPool admin{1};
};

/// The parts of one shard of a server, each made after those that it calls. The first shard is
/// every app's home or, in a cluster, follows that. The others follow the first.
struct ShardParts final : FollowerLink {
  /// `first` is null for the first. `all` gets its address.
  ShardParts(CommonParts& shared, ServicePools& pools, std::vector<ShardAddress>& all,
             ShardParts* first);
  ShardParts(const ShardParts&) = delete;
  ~ShardParts() = default;

  /// On the home's loop.
  void exchange(FollowerTerms terms, std::function<void(FollowerReport)> done) override;

  /// From another thread: enters a phase in which nobody may wait, and answers those who do.
  void enter(ServicePhase next);
  /// Whether stopping now would lose or interrupt nothing.
  [[nodiscard]] bool is_at_rest() const;

  // As in `Service`.
  [[nodiscard]] bool takes_calls(std::string_view app) const;
  [[nodiscard]] std::size_t shard_of(RequestId id) const;
  [[nodiscard]] bool holds(RequestId id) const;

  CommonParts& common;
  const std::vector<ShardAddress>& addresses;
  ShardParts* const home;  ///< Null in the first.
  const std::uint32_t index = static_cast<std::uint32_t>(addresses.size());
  ShownLag shown_lag;
  ServicePhase phase = ServicePhase::serving;

  std::unique_ptr<Node> node = make_node();
  Strand strand{node->loop(),
                [this](const std::string& cause) { node->fail("the service: " + cause); }};
  const ServiceContext context;

  AppTable apps = home ? AppTable{context, home->apps, index} : AppTable{context};
  LiveRequestTable requests{context, apps};
  SourceRecords source_records{context, requests,
                               [this](const ServedAppPtr& app) { sources.advance(app); }};
  SourceRunner sources{context, apps, requests, source_records};
  TriggerFeeder feeder{context, apps, home != nullptr ? &home->feeder : nullptr};
  RequestRecorder recorder{
      context,        apps,   requests,
      children,       outbox, events,
      source_records, feeder, std::bind_front(&RolloutController::roll_back_soon, &rollouts)};
  SlotExchange slots{context, apps, index, slot_hooks()};
  GroupRouter groups{context, apps, slots, home != nullptr ? &home->groups : nullptr,
                     std::bind_front(&RequestStarter::call_here, &starter)};
  Followers followers{context, apps, slots,
                      std::bind_front(&RequestRecorder::judge_distant, &recorder)};
  RequestQueries queries{context, apps, requests};
  RequestPuts puts{context, apps, requests, queries};
  RequestEvents events{context, apps, requests, queries};
  RequestStarter starter{context, apps, requests, queries, events, followers, groups, feeder};
  GateRecords gates{context, apps, slots};
  ChildOutbox outbox{context, apps, children};
  ChildExpiry child_expiry{context, children};
  StoredRequests stored{context, requests, children, outbox, gates};
  EndpointCalls endpoints{context, apps};
  Admission admission{context, apps, requests, endpoints};
  CallDelegation delegation{context, admission, starter, recorder};
  ScheduleRunner schedules{context, apps, admission, starter};

  VersionLoader loader{context, common.code, delegation};
  AppUpdater updater{context, apps, loader,
                     [this](const std::string& app) {
                       const ServedAppPtr found = apps.find(app);
                       if (found) slots.prepare(*found);
                       if (found && !found->follower) schedules.on_change(app);
                       if (found && !found->follower) sources.on_change(app);
                       followers.on_change(app);
                     },
                     std::bind_front(&Followers::check_previous, &followers)};
  VersionReloader reloader{context, apps, requests, queries, stored, loader, updater};
  AppStarter app_starter{context, apps,     stored, common.code, loader,
                         updater, reloader, gates,  outbox,      child_expiry};
  RolloutController rollouts{context, apps, updater, app_starter};
  Deployer deployer{context,  apps,        common.code, loader,   updater,
                    reloader, app_starter, rollouts,    followers};
  SecretAdmin secret_admin{context};
  AppAdmin app_admin{context, apps, requests, loader, updater, secret_admin, followers, sources};
  RequestCanceller canceller{context, apps, requests, queries,
                             std::bind_front(&VersionReloader::cancel_if_waiting, &reloader)};
  CollectionRows rows{context, apps};
  LocalChildHost child_host{
      context, apps,    requests,  admission,
      starter, queries, canceller, std::bind_front(&ChildCalls::on_awaited, &children)};
  ShardChildHost shard_child_host{addresses, index, std::bind_front(&ShardParts::takes_calls, this),
                                  std::bind_front(&ShardParts::shard_of, this)};
  ChildCalls children{
      context, apps, requests,
      common.options.shards > 1 ? static_cast<ChildHost&>(shard_child_host) : child_host};
  Following following{
      context, apps, requests, events, updater, followers, slots, [this](AppNumber app) {
        if (home != nullptr) home->strand.post([to = home, app] { to->followers.on_news(app); });
      }};

  // For a cluster.
  NodeFollowers node_followers{context, apps, requests, followers, updater, stored, outbox};
  TermsReceiver terms_receiver{context, apps, loader, following};

 private:
  std::unique_ptr<Node> make_node();
  SlotExchange::Hooks slot_hooks();
};

}  // namespace sakia::impl
