// What passes between a checkpoint coordinator and the replication coordinators of collections.
#include "actors/coordinator/checkpoint_coordinator.hpp"

namespace sakia::impl {

void CheckpointCoordinator::open_collections(Version& version,
                                             const std::shared_ptr<CollectionCatalog>& catalog) {
  std::shared_ptr<ReplicationCoordinator>& replication = replications_[version.plan->spec.name];
  if (!replication)
    replication = std::make_shared<ReplicationCoordinator>(catalog, ++seed_, clock_);
  replication->declare(version.plan->spec);
  version.replication = replication;
  version.access->replica_store = replication->replica_store();
}

std::shared_ptr<ReplicationCoordinator> CheckpointCoordinator::replication_of(AppId app) const {
  const auto found = versions_.find(app);
  return found == versions_.end() ? nullptr : found->second.replication;
}

void CheckpointCoordinator::set_lent(AppId app, bool is_lent) {
  Version* version = find(app);
  if (version == nullptr || std::exchange(version->is_lent, is_lent) == is_lent) return;
  if (!is_lent && version->is_retiring) version->unsent.emplace_back(event::Drain{});
}

void CheckpointCoordinator::propose(AppId app, Version& version, OwnerId owner,
                                    std::shared_ptr<news::CommitBatch> commit_batch) {
  // A term ends early only with its engine, whose loss the checkpoint coordinator is about to hear
  // of.
  const auto proposal =
      version.replication->propose(std::exchange(commit_batch->changes.edits, {}));
  if (!proposal) return;
  proposed_[{app, owner}] = {std::move(commit_batch), *proposal};
  ++version.away;
  advance(now_);
}

void CheckpointCoordinator::withdraw(AppId app, Version& version, OwnerId owner) {
  const auto dropped = proposed_.extract({app, owner});
  if (!dropped) return;
  --version.away;
  version.replication->settle(dropped.mapped().proposal, false);
}

void CheckpointCoordinator::advance(Time now) {
  now_ = now;
  for (auto next = proposed_.begin(); next != proposed_.end();) {
    const auto [app, owner] = next->first;
    Version& version = *find(app);
    if (!version.replication->is_ready(next->second.proposal)) {
      ++next;
      continue;
    }
    const auto [commit_batch, proposal] = std::move(next->second);
    next = proposed_.erase(next);
    --version.away;
    commit_batch->changes.edits = version.replication->release(proposal);
    on_commit_batch(app, version, owner, *commit_batch, proposal);
  }
}

void CheckpointCoordinator::take_deliveries(const std::string& name) {
  const auto found = replications_.find(name);
  if (found == replications_.end() || found->second->deliveries.empty()) return;
  const std::shared_ptr<ReplicationCoordinator>& replication = found->second;
  // Any version will do, and the last is the least likely to go meanwhile.
  std::uint64_t deployment = 0;
  for (const auto& [app, version] : versions_) {
    if (version.ownership == &ownerships_.at(name))
      deployment = std::max(deployment, version.deployment);
  }
  for (const ProposalId proposal : std::exchange(replication->deliveries, {})) {
    recorder_.record(
        {.app = name, .deployment = deployment, .edits = replication->release(proposal)},
        [post = post_, stored = keep::Stored{{}, {}, replication, proposal}] { post(stored); });
  }
}

}  // namespace sakia::impl
