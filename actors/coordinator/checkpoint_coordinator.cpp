#include "actors/coordinator/checkpoint_coordinator.hpp"

#include "core/limits.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// After causing so many, a request fails.
constexpr int most_crashes = 3;
/// And after losing objects so many times.
constexpr int most_losses = 10;
/// Keeps actors that fail at once from taking the whole thread.
constexpr Duration time_between_restarts = std::chrono::milliseconds{100};

}  // namespace

CheckpointCoordinator::Version* CheckpointCoordinator::find(AppId app) {
  const auto found = versions_.find(app);
  if (found == versions_.end()) return nullptr;
  if (!std::exchange(found->second.is_stirred, true)) stirred_.push_back(app);
  return &found->second;
}

const std::vector<AppId>& CheckpointCoordinator::stirred() {
  std::erase_if(stirred_, [this](AppId app) {
    Version& version = versions_.at(app);
    version.is_stirred = !version.requests.empty() || !version.unsent.empty() ||
                         !version.held.empty() || version.restart_at != never;
    return !version.is_stirred;
  });
  return stirred_;
}

void CheckpointCoordinator::load(AppId app, std::shared_ptr<const Plan> plan,
                                 std::shared_ptr<CollectionAccess> access) {
  Version& version = versions_[app];
  version.access = std::move(access);
  version.has_side_effects = plan->has_side_effects();
  version.plan = std::move(plan);
}

void CheckpointCoordinator::apply(CoordinatorCall call, Time now) {
  now_ = now;
  std::visit([this](auto& which) { this->on(which); }, call);
}

void CheckpointCoordinator::on(keep::Install& install) {
  TriggerOwnership* ownership = nullptr;
  for (const auto& [app, deployment, hash, catalog] : install.versions) {
    Version* version = find(app);
    if (version == nullptr) continue;
    const std::string& name = version->plan->spec.name;
    ownership = &ownerships_.try_emplace(name, std::move(*install.stored)).first->second;
    ownership->add(app, deployment, *version->plan);
    version->ownership = ownership;
    version->deployment = deployment;
    if (version->access && !version->replication) open_collections(*version, catalog);
  }
  if (ownership == nullptr) return;
  ownership->assign();
  pass_on_from(*ownership);
  // A trigger that one of them has been waiting for may now pass it by.
  for (auto& [app, version] : versions_) {
    if (version.ownership == ownership && version.is_retiring)
      find(app)->unsent.emplace_back(event::Drain{});
  }
}

void CheckpointCoordinator::on(keep::Retire& retire) {
  Version* version = find(retire.app);
  if (version == nullptr) return;
  version->when_unloaded.push_back(std::move(retire.done));
  if (version->ownership == nullptr) return unload(retire.app);
  version->is_retiring = true;
  version->unsent.emplace_back(event::Drain{});
}

void CheckpointCoordinator::on(keep::Remove& remove) {
  std::vector<AppId> apps;
  std::vector<Ended> ended;
  for (auto& [app, version] : versions_) {
    // One that is not installed yet belongs to a deploy that will come after this.
    if (version.ownership == nullptr || version.plan->spec.name != remove.name) continue;
    apps.push_back(app);
    version.ownership = nullptr;
    version.when_unloaded.push_back(remove.done);
    for (const auto& [id, kept] : version.requests) {
      ended.push_back({{id, Outcome::State::cancelled, "the app was deleted"}});
    }
  }
  ownerships_.erase(remove.name);
  for (const AppId app : apps) unload(app);
  replications_.erase(remove.name);
  if (!ended.empty()) recorder_.on_ended(std::move(ended));
}

void CheckpointCoordinator::on(keep::Tell& tell) {
  Version* version = find(tell.app);
  if (auto* resume = std::get_if<event::Resume>(&tell.event)) {
    const RequestId id = resume->checkpoint->request;
    if (version == nullptr) {
      return recorder_.on_ended({{{id, Outcome::State::cancelled, "its version of the app is gone"},
                                  resume->checkpoint}});
    }
    if (const auto last = cut_off_.find(id); last != cut_off_.end()) {
      resume->side_effects_from = std::max(resume->side_effects_from, last->second);
    }
    keep(*version, resume->checkpoint, choose_owner(tell.app, *resume->checkpoint))
        .side_effects_from = resume->side_effects_from;
  }
  if (version == nullptr) {
    if (auto* into = std::get_if<event::PutInto>(&tell.event)) *into->answer = PutResult::ended;
    return;
  }
  if (const auto* control = std::get_if<event::Control>(&tell.event)) {
    version->controls = control->controls;
  } else if (const auto* cancel = std::get_if<event::Cancel>(&tell.event)) {
    const auto kept = version->requests.find(cancel->request);
    if (kept != version->requests.end()) kept->second.is_cancelled = true;
  }
  if (std::holds_alternative<event::Control>(tell.event) ||
      std::holds_alternative<event::InspectApp>(tell.event)) {
    for (const auto& [owner, shard] : version->remote_shards) {
      this->tell(tell.app, *version, owner, tell.event);
    }
  }
  const OwnerId owner = owner_for(*version, tell.event);
  const bool is_resume = std::holds_alternative<event::Resume>(tell.event);
  this->tell(tell.app, *version, owner, std::move(tell.event));
  if (is_resume) end_resuming(*version);
}

OwnerId CheckpointCoordinator::choose_owner(AppId app, const Checkpoint& checkpoint) {
  return choose_ ? choose_(app, checkpoint) : OwnerId::own;
}

OwnerId CheckpointCoordinator::owner_for(const Version& version, const Event& event) {
  if (version.away == 0) return OwnerId::own;
  RequestId id;
  if (const auto* e = std::get_if<event::Resume>(&event)) id = e->checkpoint->request;
  if (const auto* e = std::get_if<event::Cancel>(&event)) id = e->request;
  if (const auto* e = std::get_if<event::PutInto>(&event)) id = e->put->request;
  if (const auto* e = std::get_if<event::InspectRequest>(&event)) id = e->request;
  const auto kept = version.requests.find(id);
  return kept == version.requests.end() ? OwnerId::own : kept->second.owner;
}

void CheckpointCoordinator::end_resuming(Version& version) {
  if (version.ownership == nullptr) return;
  version.ownership->end_resuming();
  pass_on_from(*version.ownership);
}

void CheckpointCoordinator::tell(AppId app, Version& version, OwnerId owner, Event event) {
  if (owner == OwnerId::own) {
    const auto* resume = std::get_if<event::Resume>(&event);
    if (resume != nullptr && version.ownership != nullptr) {
      version.ownership->on_resume(app, *resume->checkpoint, now_);
    }
    version.unsent.push_back(std::move(event));
  } else {
    for_remote_shards.push_back({app, owner, std::move(event)});
  }
}

void CheckpointCoordinator::open(AppId app, OwnerId owner) {
  Version* version = find(app);
  if (version == nullptr) return;
  version->remote_shards[owner];
  tell(app, *version, owner, event::Control{version->controls});
}

void CheckpointCoordinator::on(keep::Stored& stored) {
  if (const auto replication = stored.replication.lock())
    replication->settle(stored.proposal, true);
  Version* version = find(stored.app);
  if (version == nullptr) return;
  const bool is_own = stored.owner == OwnerId::own;
  Shard& owner = is_own ? version->own : version->remote_shards.at(stored.owner);
  owner.is_storing = false;
  for (const auto& put : std::exchange(owner.storing_puts, {})) *put = PutResult::taken;
  if (!is_own) --version->away;
  if (owner.loss) return lose(stored.app, std::string{*owner.loss}, now_, stored.owner);
  if (!is_own || version->restart_at == never) {
    tell(stored.app, *version, stored.owner, event::Stored{});
  }
}

CheckpointCoordinator::Kept& CheckpointCoordinator::keep(Version& version, CheckpointPtr checkpoint,
                                                         OwnerId owner) {
  Kept& kept = version.requests[checkpoint->request];
  if (kept.number == 0) kept.number = ++request_count_;
  kept.checkpoint = std::move(checkpoint);
  move(version, kept, owner);
  return kept;
}

void CheckpointCoordinator::move(Version& version, Kept& kept, OwnerId owner) {
  if (kept.owner != OwnerId::own) --version.away;
  if (owner != OwnerId::own) ++version.away;
  kept.owner = owner;
}

void CheckpointCoordinator::forget(Version& version, const Ended& ended) {
  const RequestId id = ended.outcome.request;
  if (const auto kept = version.requests.extract(id)) move(version, kept.mapped(), OwnerId::own);
  while (!cut_off_by_time_.empty() && cut_off_by_time_.front().first <= now_) {
    const auto [time, old] = cut_off_by_time_.front();
    if (cut_off_[old] <= time) cut_off_.erase(old);
    cut_off_by_time_.pop_front();
  }
  if (!version.has_side_effects || !ended.last) return;
  // A lost attempt is killed after that time; the other half is for the kill to work.
  const Duration wait = choose_ ? limits::time_to_stop : 2 * limits::lost_attempt_time;
  cut_off_by_time_.emplace_back(cut_off_[id] = now_ + wait, id);
}

void CheckpointCoordinator::hear(AppId from, std::vector<News> news, Time now, OwnerId owner) {
  now_ = now;
  Version* version = find(from);
  if (version == nullptr) return;
  std::vector<Ended> ended;
  ended.reserve(news.size());
  bool has_drained = false;
  for (News& item : news) {
    if (auto* end = std::get_if<Ended>(&item)) {
      forget(*version, *end);
      ended.push_back(std::move(*end));
    } else if (auto* commit_batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&item)) {
      (*commit_batch)->changes.edits.empty()
          ? on_commit_batch(from, *version, owner, **commit_batch)
          : propose(from, *version, owner, std::move(*commit_batch));
    } else if (const auto* culprit = std::get_if<news::Culprit>(&item)) {
      const auto kept = version->requests.find(culprit->request);
      if (kept == version->requests.end()) continue;
      ++(culprit->has_lost_objects ? kept->second.losses : kept->second.crashes);
    } else if (const auto* drained = std::get_if<news::Drained>(&item)) {
      has_drained = has_drained || drained->count > 0;
    }
  }
  if (!ended.empty()) recorder_.on_ended(std::move(ended));
  if (has_drained) on_drained(from, *version);
}

void CheckpointCoordinator::on_commit_batch(AppId app, Version& version, OwnerId owner,
                                            news::CommitBatch& commit_batch, ProposalId proposal) {
  Changes& changes = commit_batch.changes;
  changes.app = version.plan->spec.name;
  changes.deployment = version.deployment;
  for (const Changes::Fired& fired : changes.fired) keep(version, fired.checkpoint, owner);
  for (const CheckpointPtr& checkpoint : changes.checkpoints) keep(version, checkpoint, owner);
  for (const Ended& ended : changes.ended) forget(version, ended);
  if (version.ownership != nullptr) {
    version.ownership->apply(app, commit_batch);
    pass_on_from(*version.ownership);
  }
  (owner == OwnerId::own ? version.own : version.remote_shards.at(owner)) = {
      true, std::move(commit_batch.puts)};
  if (owner != OwnerId::own) ++version.away;
  keep::Stored stored{app, owner};
  if (proposal != ProposalId{}) stored = {app, owner, version.replication, proposal};
  recorder_.record(std::move(changes), [post = post_, stored] { post(stored); });
}

void CheckpointCoordinator::on_drained(AppId app, Version& version) {
  // Another drain comes with the trigger.
  if (!version.is_retiring || version.ownership->awaits_trigger(app)) return;
  if (version.is_lent) return;  // And one once it is not.
  if (version.requests.empty() && !version.own.is_storing && version.away == 0 &&
      !version.ownership->has_objects(app)) {
    return unload(app);
  }
  version.unsent.emplace_back(event::Drain{});  // Work was on its way to it.
}

void CheckpointCoordinator::pass_on_from(TriggerOwnership& ownership) {
  std::vector<AppId> retiring;
  for (auto& [app, event] : std::exchange(ownership.out, {})) {
    Version& version = *find(app);
    if (version.is_retiring && std::holds_alternative<event::Adopt>(event)) retiring.push_back(app);
    version.unsent.push_back(std::move(event));
  }
  for (const AppId app : retiring) versions_.at(app).unsent.emplace_back(event::Drain{});
}

void CheckpointCoordinator::unload(AppId app) {
  Version version = std::move(versions_.extract(app).mapped());
  std::erase(stirred_, app);
  withdraw(app, version, OwnerId::own);
  for (const auto& [owner, shard] : version.remote_shards) withdraw(app, version, owner);
  unloads.emplace_back(app, std::move(version.when_unloaded));
  if (version.ownership == nullptr) return;
  version.ownership->remove(app);
  version.ownership->assign();
  pass_on_from(*version.ownership);
  if (version.ownership->is_empty()) ownerships_.erase(version.plan->spec.name);
}

void CheckpointCoordinator::lose(AppId app, const std::string& cause, Time now, OwnerId owner) {
  now_ = now;
  Version* found = find(app);
  if (found == nullptr) return;
  Version& version = *found;
  withdraw(app, version, owner);
  if (owner != OwnerId::own) {
    Shard& shard = version.remote_shards.at(owner);
    shard.loss = cause;
    if (shard.is_storing) return;
    version.remote_shards.erase(owner);
    return resume_all(app, version, owner, cause);
  }
  version.restart_at = std::max(now, version.last_loss + time_between_restarts);
  version.last_loss = now;
  version.unsent.clear();
  version.unsent.emplace_back(event::Control{version.controls});
  if (version.ownership != nullptr) {
    version.ownership->begin_resuming();
    version.ownership->disown(app);
    version.ownership->assign();
    pass_on_from(*version.ownership);
  }
  resume_all(app, version, owner, cause);
  end_resuming(version);
  if (version.is_retiring) version.unsent.emplace_back(event::Drain{});
}

void CheckpointCoordinator::resume_all(AppId app, Version& version, OwnerId lost,
                                       const std::string& cause) {
  const Time stopped_at = choose_ ? now_ + limits::time_to_stop : Time{};
  std::vector<Kept> oldest_first;
  for (const auto& [id, kept] : version.requests) {
    if (kept.owner == lost) oldest_first.push_back(kept);
  }
  if (!oldest_first.empty()) ++resumptions_;
  std::ranges::sort(oldest_first, {}, &Kept::number);
  std::vector<Ended> ended;
  for (const Kept& kept : oldest_first) {
    const RequestId id = kept.checkpoint->request;
    if (kept.is_cancelled) {
      ended.push_back({{id, Outcome::State::cancelled, cancelled_text}, kept.checkpoint});
    } else if (kept.crashes >= most_crashes || kept.losses >= most_losses ||
               kept.checkpoint->repeats == Repeats::not_at_all) {
      ended.push_back({{id, Outcome::State::failed, cause}, kept.checkpoint});
    } else {
      // Its own engine hears nothing until its last commit batch is stored.
      const OwnerId owner = lost == OwnerId::own ? lost : choose_owner(app, *kept.checkpoint);
      Time& from = keep(version, kept.checkpoint, owner).side_effects_from;
      from = std::max(from, stopped_at);
      tell(app, version, owner, event::Resume{kept.checkpoint, from});
    }
  }
  for (const Ended& end : ended) forget(version, end);
  if (!ended.empty()) recorder_.on_ended(std::move(ended));
}

void CheckpointCoordinator::hold_drains(Version& version, Time now) {
  auto& held = version.held;
  held.erase(held.begin(), held.upper_bound(now));
  if (version.away == 0) {
    for (auto& [deadline, event] : std::exchange(held, {})) {
      if (auto* flush = std::get_if<event::Flush>(&event)) flush->timeout = deadline - now;
      version.unsent.push_back(std::move(event));
    }
    return;
  }
  std::erase_if(version.unsent, [&](const Event& event) {
    const auto* flush = std::get_if<event::Flush>(&event);
    if (flush == nullptr && !std::holds_alternative<event::Drain>(event)) return false;
    held.emplace(flush != nullptr ? later(now, flush->timeout) : never, event);
    return true;
  });
}

std::vector<Event> CheckpointCoordinator::take_events(AppId app, Time now) {
  Version& version = versions_.at(app);
  if (version.away > 0 || !version.held.empty()) hold_drains(version, now);
  if (version.restart_at != never) {
    // What it resumes from must be on disk first, or `Context::load` might not find it.
    if (version.own.is_storing || version.restart_at > now) return {};
    version.restart_at = never;
  }
  return std::exchange(version.unsent, {});
}

Time CheckpointCoordinator::next_timer() const {
  Time next = never;
  for (const auto& [from, each] : proposed_) {
    next = std::min(next, versions_.at(from.first).replication->next_timer());
  }
  for (const AppId app : stirred_) {
    const Version& version = versions_.at(app);
    if (!version.own.is_storing) next = std::min(next, version.restart_at);
    if (!version.held.empty()) next = std::min(next, version.held.begin()->first);
  }
  return next;
}

std::size_t CheckpointCoordinator::active_requests() const {
  std::size_t count = 0;
  for (const AppId app : stirred_) count += versions_.at(app).requests.size();
  return count;
}

}  // namespace sakia::impl
