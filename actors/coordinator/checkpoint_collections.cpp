// What passes between a keeper and the stewards of collections.
#include "actors/coordinator/checkpoint_coordinator.hpp"

namespace sakia::impl {

void Keeper::open_collections(Version& version, const std::shared_ptr<Deposit>& deposit) {
  std::shared_ptr<Steward>& steward = stewards_[version.plan->spec.name];
  if (!steward) steward = std::make_shared<Steward>(deposit, ++seed_, clock_);
  steward->declare(version.plan->spec);
  version.steward = steward;
  version.access->vault = steward->vault();
}

std::shared_ptr<Steward> Keeper::steward_of(AppId app) const {
  const auto found = versions_.find(app);
  return found == versions_.end() ? nullptr : found->second.steward;
}

void Keeper::set_lent(AppId app, bool is_lent) {
  Version* version = find(app);
  if (version == nullptr || std::exchange(version->is_lent, is_lent) == is_lent) return;
  if (!is_lent && version->is_retiring) version->unsent.emplace_back(event::Drain{});
}

void Keeper::propose(AppId app, Version& version, HomeId home, std::shared_ptr<news::Cut> cut) {
  // A term ends early only with its ledger, whose loss the keeper is about to hear of.
  const auto proposal = version.steward->propose(std::exchange(cut->changes.edits, {}));
  if (!proposal) return;
  proposed_[{app, home}] = {std::move(cut), *proposal};
  ++version.away;
  advance(now_);
}

void Keeper::withdraw(AppId app, Version& version, HomeId home) {
  const auto dropped = proposed_.extract({app, home});
  if (!dropped) return;
  --version.away;
  version.steward->settle(dropped.mapped().proposal, false);
}

void Keeper::advance(Time now) {
  now_ = now;
  for (auto next = proposed_.begin(); next != proposed_.end();) {
    const auto [app, home] = next->first;
    Version& version = *find(app);
    if (!version.steward->is_ready(next->second.proposal)) {
      ++next;
      continue;
    }
    const auto [cut, proposal] = std::move(next->second);
    next = proposed_.erase(next);
    --version.away;
    cut->changes.edits = version.steward->release(proposal);
    on_cut(app, version, home, *cut, proposal);
  }
}

void Keeper::take_deliveries(const std::string& name) {
  const auto found = stewards_.find(name);
  if (found == stewards_.end() || found->second->deliveries.empty()) return;
  const std::shared_ptr<Steward>& steward = found->second;
  // Any version will do, and the last is the least likely to go meanwhile.
  std::uint64_t deployment = 0;
  for (const auto& [app, version] : versions_) {
    if (version.lineage == &lineages_.at(name))
      deployment = std::max(deployment, version.deployment);
  }
  for (const ProposalId proposal : std::exchange(steward->deliveries, {})) {
    recorder_.record(
        {.app = name, .deployment = deployment, .edits = steward->release(proposal)},
        [post = post_, stored = keep::Stored{{}, {}, steward, proposal}] { post(stored); });
  }
}

}  // namespace sakia::impl
