#include "actors/coordinator/stored_children.hpp"

#include <utility>

namespace sakia::impl {

void StoredChildren::load(AppId app, std::string name, std::shared_ptr<AppStore> store) {
  apps_[app] = {std::move(name), std::move(store)};
}

ChildCaller StoredChildren::caller_in(AppId app, bool is_resumed) const {
  const auto answer = [post = post_, app](event::ChildResult result) {
    post(to_coordinator::Tell{app, std::move(result)});
  };
  const App& known = apps_.at(app);
  return {known.name, known.store, answer, is_resumed};
}

void StoredChildren::on_start(AppId app, const CheckpointPtr& checkpoint, Time now) {
  if (checkpoint->children.empty()) return;
  Caller& caller = callers_[checkpoint->request];
  caller.handover.restart();
  // After a loss, the checkpoint may still be on its way to the disk. Its children follow then.
  // What is being stored may be a delta, which lacks the earlier ones.
  if (caller.storing) return void(caller.storing = checkpoint);
  // A request that is past its deadline ends at once.
  if (checkpoint->deadline <= now) return;
  caller.handover.tell(*recorder_, *checkpoint, caller_in(app, true));
}

bool StoredChildren::forget(RequestId request) {
  if (callers_.empty()) return false;
  const auto caller = callers_.extract(request);
  return caller && caller.mapped().handover.has_told();
}

void StoredChildren::on_end(RequestId request) {
  if (forget(request)) recorder_->abandon_children(request);
}

std::function<void()> StoredChildren::on_storing(AppId app, OwnerId owner, const Changes& changes) {
  for (const CheckpointPtr& checkpoint : changes.checkpoints) {
    if (checkpoint->children.empty()) continue;
    callers_[checkpoint->request].storing = checkpoint;
    apps_.at(app).storing[owner].push_back(checkpoint->request);
  }
  std::vector<RequestId> ended;
  for (const Ended& one : changes.ended) {
    if (forget(one.outcome.request)) ended.push_back(one.outcome.request);
  }
  if (ended.empty()) return {};
  return [recorder = recorder_, ended = std::move(ended)] {
    for (const RequestId parent : ended) recorder->abandon_children(parent);
  };
}

void StoredChildren::on_stored(AppId app, OwnerId owner) {
  const auto parents = apps_.at(app).storing.extract(owner);
  if (!parents) return;
  const ChildCaller from = caller_in(app, false);
  for (const RequestId parent : parents.mapped()) {
    const auto found = callers_.find(parent);
    if (found == callers_.end() || !found->second.storing) continue;
    found->second.handover.tell(*recorder_, *std::exchange(found->second.storing, {}), from);
  }
}

}  // namespace sakia::impl
