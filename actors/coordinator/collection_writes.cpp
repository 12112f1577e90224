#include "actors/coordinator/collection_writes.hpp"

#include <algorithm>

namespace sakia::impl {

CollectionWrites::Replication CollectionWrites::open(
    const AppSpec& app, const std::shared_ptr<CollectionCatalog>& catalog) {
  Replication& replication = replications_[app.name];
  if (!replication) {
    replication = std::make_shared<ReplicationCoordinator>(catalog, ++seed_, clock_);
  }
  replication->declare(app);
  return replication;
}

CollectionWrites::Replication CollectionWrites::find(const std::string& name) const {
  const auto found = replications_.find(name);
  return found == replications_.end() ? nullptr : found->second;
}

void CollectionWrites::propose(Proposed proposed) {
  const auto id = proposed.replication->propose(std::exchange(proposed.batch->changes.edits, {}));
  // A leader's term ends early only with its engine, whose loss is about to be reported.
  if (!id) return;
  proposed.proposal = *id;
  const std::pair engine{proposed.app, proposed.owner};
  waiting_[engine] = std::move(proposed);
}

void CollectionWrites::withdraw(AppId app, OwnerId owner) {
  if (const auto dropped = waiting_.extract({app, owner})) {
    dropped.mapped().replication->settle(dropped.mapped().proposal, false);
  }
}

std::optional<CollectionWrites::Proposed> CollectionWrites::take_ready() {
  const auto found = std::ranges::find_if(waiting_, [](const auto& entry) {
    return entry.second.replication->is_ready(entry.second.proposal);
  });
  if (found == waiting_.end()) return std::nullopt;
  Proposed ready = std::move(waiting_.extract(found).mapped());
  ready.batch->changes.edits = ready.replication->release(ready.proposal);
  return ready;
}

bool CollectionWrites::has_waiting(AppId app) const {
  const auto first = waiting_.lower_bound({app, OwnerId::own});
  return first != waiting_.end() && first->first.first == app;
}

Time CollectionWrites::next_timer() const {
  Time next = never;
  for (const auto& [engine, each] : waiting_) next = std::min(next, each.replication->next_timer());
  return next;
}

}  // namespace sakia::impl
