#include "actors/coordinator/checkpoint_coordinator.hpp"

#include "buckets/workflow/moving_request.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Keeps actors that fail at once from taking the whole thread.
constexpr Duration time_between_restarts = std::chrono::milliseconds{100};

/// The default ID if the event is about no one request.
RequestId subject_of(const Event& event) {
  if (const auto* e = std::get_if<event::Cancel>(&event)) return e->request;
  if (const auto* e = std::get_if<event::ChildResult>(&event)) return e->request;
  if (const auto* e = std::get_if<event::PutInto>(&event)) return e->put->request;
  if (const auto* e = std::get_if<event::InspectRequest>(&event)) return e->request;
  return {};
}

/// The end of a request that no engine has.
Ended ended_at(Outcome outcome, CheckpointPtr last) {
  std::vector<DetachedCall> unstarted = detached_calls(last.get());
  return {std::move(outcome), std::move(last), {}, std::move(unstarted)};
}

bool has_cross_request_triggers(const Plan& plan) {
  return std::ranges::any_of(plan.triggers, [](const TriggerPlan& trigger) {
    return trigger.type.scope == TriggerType::Scope::app;
  });
}

}  // namespace

void CheckpointCoordinator::apply(CoordinatorCall call, Time now) {
  now_ = now;
  std::visit([this](auto& which) { this->on(which); }, call);
}

// Versions.

CheckpointCoordinator::Version* CheckpointCoordinator::find(AppId app) {
  const auto found = versions_.find(app);
  if (found == versions_.end()) return nullptr;
  if (!std::exchange(found->second.is_active, true)) active_.push_back(app);
  return &found->second;
}

const std::vector<AppId>& CheckpointCoordinator::active_versions() {
  std::erase_if(active_, [this](AppId app) {
    Version& version = versions_.at(app);
    version.is_active = version.requests.size() > 0 || !version.unsent.empty() ||
                        !version.held.empty() || version.restart_at != never ||
                        version.drains_for_sinks > 0;
    return !version.is_active;
  });
  return active_;
}

void CheckpointCoordinator::load(AppId app, std::shared_ptr<const Plan> plan,
                                 std::shared_ptr<CollectionAccess> access,
                                 std::shared_ptr<AppStore> store) {
  if (recorder_ != nullptr) {
    stored_children_.load(app, plan->spec.name, store);
  } else if (store) {
    embedded_children_.load(app, plan, store);
  }
  if (recorder_ == nullptr) sinks_.add_version(app, plan);
  Version& version = versions_[app];
  version.id = app;
  version.access = std::move(access);
  version.store = std::move(store);
  version.has_side_effects = plan->has_side_effects();
  version.plan = std::move(plan);
}

void CheckpointCoordinator::on(to_coordinator::Install& install) {
  TriggerOwnership* ownership = nullptr;
  for (const auto& [app, deployment, hash, catalog] : install.versions) {
    Version* version = find(app);
    if (version == nullptr) continue;
    if (version->access && !version->replication) {
      version->replication = writes_.open(version->plan->spec, catalog);
      version->access->attach(version->replication->replica_store());
    }
    // Triggers move between versions by their checkpoints. Otherwise each engine has its own.
    if (recorder_ == nullptr) continue;
    const std::string& name = version->plan->spec.name;
    sinks_.add_version(app, version->plan, deployment, std::exchange(install.stored->sinks, {}));
    ownership = &ownerships_.try_emplace(name, std::move(*install.stored)).first->second;
    ownership->add(app, deployment, *version->plan);
    version->ownership = ownership;
    version->deployment = deployment;
    if (recorder_->feeds_triggers()) ownership->own_none();
  }
  if (ownership == nullptr) return;
  ownership->assign();
  pass_on_from(*ownership);
  // A retiring version may have waited for a trigger that another version now owns.
  for (auto& [app, version] : versions_) {
    if (version.ownership == ownership && version.is_retiring) {
      find(app)->unsent.emplace_back(event::Drain{});
    }
  }
}

void CheckpointCoordinator::on(to_coordinator::Snapshot& snapshot) const {
  const auto replication = replication_of(snapshot.app);
  const Replica* own =
      replication ? replication->replica_store()->find(snapshot.collection) : nullptr;
  if (own != nullptr) *snapshot.answer = own->stable;
}

void CheckpointCoordinator::on(to_coordinator::Retire& retire) {
  Version* version = find(retire.app);
  if (version == nullptr) return;
  version->when_unloaded.push_back(std::move(retire.done));
  if (version->ownership == nullptr) return unload(retire.app);
  version->is_retiring = true;
  version->unsent.emplace_back(event::Drain{});
}

void CheckpointCoordinator::on(to_coordinator::Remove& remove) {
  std::vector<AppId> apps;
  std::vector<Ended> ended;
  for (auto& [app, version] : versions_) {
    // One that is not installed yet belongs to a deploy that will come after this.
    if (version.ownership == nullptr || version.plan->spec.name != remove.name) continue;
    apps.push_back(app);
    version.ownership = nullptr;
    version.when_unloaded.push_back(remove.done);
    for (const RequestId id : version.requests.list()) {
      end(version, {{id, Outcome::State::cancelled, "the app was deleted"}}, ended);
    }
  }
  ownerships_.erase(remove.name);
  for (const AppId app : apps) unload(app);
  writes_.close(remove.name);
  record_ends(std::move(ended));
}

void CheckpointCoordinator::on(to_coordinator::Feed& feed) {
  const auto ownership = ownerships_.find(feed.name);
  if (ownership == ownerships_.end()) return;
  ownership->second.apply(std::move(feed.feed));
  pass_on_from(ownership->second);
}

void CheckpointCoordinator::abandon(AppId app, Time now) {
  now_ = now;
  Version* version = find(app);
  if (version == nullptr) return;
  std::vector<Ended> ended;
  for (const RequestId id : version->requests.list()) {
    end(*version, {{id, Outcome::State::cancelled, "its version of the app is gone"}}, ended);
  }
  release_drains(*version, version->drains.size());
  unload(app);
  record_ends(std::move(ended));
}

void CheckpointCoordinator::unload(AppId app) {
  Version version = std::move(versions_.extract(app).mapped());
  std::erase(active_, app);
  embedded_children_.unload(app);
  stored_children_.unload(app);
  sinks_.remove_version(app);
  release_answers(version);
  writes_.withdraw(app, OwnerId::own);
  for (const auto& [owner, shard] : version.remote_shards) writes_.withdraw(app, owner);
  unloads.emplace_back(app, std::move(version.when_unloaded));
  if (version.ownership == nullptr) return;
  version.ownership->remove(app);
  version.ownership->assign();
  pass_on_from(*version.ownership);
  feed_triggers(version);
  if (version.ownership->is_empty()) ownerships_.erase(version.plan->spec.name);
}

void CheckpointCoordinator::open(AppId app, OwnerId owner) {
  Version* version = find(app);
  if (version == nullptr) return;
  version->remote_shards[owner];
  tell(*version, owner, event::Control{version->controls});
}

std::shared_ptr<ReplicationCoordinator> CheckpointCoordinator::replication_of(AppId app) const {
  const auto found = versions_.find(app);
  return found == versions_.end() ? nullptr : found->second.replication;
}

void CheckpointCoordinator::set_served_elsewhere(AppId app, bool is_served_elsewhere) {
  Version* version = find(app);
  if (version == nullptr ||
      std::exchange(version->is_served_elsewhere, is_served_elsewhere) == is_served_elsewhere)
    return;
  if (!is_served_elsewhere && version->is_retiring) version->unsent.emplace_back(event::Drain{});
}

// Requests.

void CheckpointCoordinator::on(to_coordinator::StartRequest& call) {
  auto& [checkpoint, on_end, side_effects_from] = call.start;
  const RequestId id = checkpoint->request;
  Version* version = find(call.app);
  if (version == nullptr) {
    Outcome gone{id, Outcome::State::cancelled, "its version of the app is gone"};
    if (!on_end) return record_ends({ended_at(std::move(gone), checkpoint)});
    return answers.push_back({call.app, std::move(on_end), std::move(gone)});
  }
  const OwnerId owner = choose_owner(*version, *checkpoint);
  const Time from = std::max(side_effects_from, lingering_.stopped_at(id));
  start(*version, std::move(checkpoint), owner, from).on_end = std::move(on_end);
  end_resuming(*version);
}

RequestTable::Entry& CheckpointCoordinator::start(Version& version, CheckpointPtr checkpoint,
                                                  OwnerId owner, Time side_effects_from) {
  RequestTable::Entry& entry = version.requests.place(checkpoint->request, owner);
  if (recorder_ != nullptr) entry.checkpoints.add(checkpoint);
  entry.side_effects_from = side_effects_from;
  if (owner == OwnerId::own && version.ownership != nullptr) {
    version.ownership->on_resume(version.id, *version.plan, *checkpoint, now_);
  }
  stored_children_.on_start(version.id, checkpoint, now_);
  tell(version, owner, event::StartRequest{std::move(checkpoint), side_effects_from});
  return entry;
}

OwnerId CheckpointCoordinator::choose_owner(const Version& version, const Checkpoint& checkpoint) {
  // One engine must see how all the batches of a source fare.
  return choose_ && !checkpoint.source ? choose_(version.id, checkpoint) : OwnerId::own;
}

void CheckpointCoordinator::end_resuming(Version& version) {
  if (version.ownership == nullptr) return;
  version.ownership->end_resuming();
  pass_on_from(*version.ownership);
  feed_triggers(version);
}

void CheckpointCoordinator::move_request(Version& from, const Checkpoint& checkpoint) {
  const RequestId id = checkpoint.request;
  RequestTable::Entry left = from.requests.take(id);
  Version& to = *find(from.ownership->successor_of(from.id, *from.plan, checkpoint));
  CheckpointPtr moved = take_over(*to.store, checkpoint);
  // The new engine's batches are stored after this one, so it need not wait.
  Changes changes{.app = to.plan->spec.name, .deployment = to.deployment};
  changes.checkpoints.push_back(moved);
  recorder_->record(std::move(changes), [] {});
  RequestTable::Entry& entry = start(to, std::move(moved), OwnerId::own, left.side_effects_from);
  entry.on_end = std::move(left.on_end);
  entry.is_cancelled = left.is_cancelled;
  if (left.is_cancelled) tell(to, OwnerId::own, event::Cancel{id});
  pass_on_from(*to.ownership);
}

CheckpointCoordinator::Version& CheckpointCoordinator::holder_of(RequestId request,
                                                                 Version& version) {
  if (version.ownership == nullptr || version.requests.find(request) != nullptr) return version;
  for (auto& [app, other] : versions_) {
    if (other.ownership == version.ownership && other.requests.find(request) != nullptr) {
      return *find(app);
    }
  }
  return version;
}

void CheckpointCoordinator::on(to_coordinator::Tell& tell) {
  Version* version = find(tell.app);
  if (version == nullptr) {
    if (auto* into = std::get_if<event::PutInto>(&tell.event)) *into->answer = PutResult::ended;
    return;
  }
  const RequestId request = subject_of(tell.event);
  const auto* control = std::get_if<event::Control>(&tell.event);
  if (control != nullptr) version->controls = control->controls;
  if (std::holds_alternative<event::Cancel>(tell.event)) {
    version = &holder_of(request, *version);
    if (RequestTable::Entry* entry = version->requests.find(request)) entry->is_cancelled = true;
  }
  if (control != nullptr || std::holds_alternative<event::InspectApp>(tell.event)) {
    for (const auto& [owner, shard] : version->remote_shards)
      this->tell(*version, owner, tell.event);
  }
  this->tell(*version, version->requests.owner_of(request), std::move(tell.event));
}

void CheckpointCoordinator::tell(Version& version, OwnerId owner, Event event) {
  if (owner == OwnerId::own) return version.unsent.push_back(std::move(event));
  for_remote_shards.push_back({version.id, owner, std::move(event)});
}

void CheckpointCoordinator::hear(AppId from, std::vector<News> news, Time now, OwnerId owner) {
  now_ = now;
  Version* version = find(from);
  if (version == nullptr) return;
  std::vector<Ended> ended;
  if (recorder_ != nullptr) ended.reserve(news.size());
  std::size_t drains = 0;
  for (News& item : news) {
    if (auto* one = std::get_if<Ended>(&item)) {
      if (is_moving(*one) && version->ownership != nullptr) {
        move_request(*version, *one->last);
      } else {
        end(*version, std::move(*one), ended);
      }
    } else if (auto* batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&item)) {
      if ((*batch)->changes.edits.empty()) {
        store(*version, owner, **batch);
      } else {
        writes_.propose({from, owner, std::move(*batch), version->replication});
        advance(now);
      }
    } else if (const auto* call = std::get_if<news::Call>(&item)) {
      embedded_children_.on_call(from, *call);
      pass_on_children();
    } else if (auto* output = std::get_if<news::ForSinks>(&item)) {
      sinks_.add(from, output->objects)();
    } else if (const auto* fired = std::get_if<news::Fired>(&item)) {
      add_firing(*version, fired->request);
    } else if (const auto* culprit = std::get_if<news::Culprit>(&item)) {
      RequestTable::Entry* entry = version->requests.find(culprit->request);
      if (entry != nullptr) ++(culprit->has_lost_objects ? entry->losses : entry->crashes);
    } else {
      drains += std::get<news::Drained>(item).count;
    }
  }
  record_ends(std::move(ended));
  if (drains > 0) on_drained(*version, drains);
}

void CheckpointCoordinator::add_firing(Version& version, RequestId id) {
  version.requests.place(id, OwnerId::own).firing = version.firing_count++;
  ++new_firings;
}

void CheckpointCoordinator::end(Version& version, Ended&& ended, std::vector<Ended>& for_recorder) {
  RequestTable::Entry entry = forget(version, ended);
  stored_children_.on_end(ended.outcome.request);
  if (!embedded_children_.empty()) {
    const bool is_child = embedded_children_.on_end(ended.outcome);
    pass_on_children();
    if (is_child) return;
  }
  if (!entry.on_end && !entry.firing) return for_recorder.push_back(std::move(ended));
  ended.outcome.firing = entry.firing;
  const bool waits = recorder_ == nullptr && !entry.firing &&
                     ended.outcome.state == Outcome::State::succeeded && sinks_.is_full(version.id);
  (waits ? version.held_answers : answers)
      .push_back({version.id, std::move(entry.on_end), std::move(ended.outcome)});
}

Ended CheckpointCoordinator::with_own_objects(AppId app, Ended ended, const std::string& cause) {
  const RequestId id = ended.outcome.request;
  if (ended.outcome.state == Outcome::State::succeeded) {
    ended.outcome = {id, Outcome::State::failed, "its result does not fit: " + cause};
  } else if (is_moving(ended)) {
    // Its last checkpoint may lack lasting effects, so it can neither go on nor be retried.
    ended.outcome = {id, Outcome::State::failed, "its objects do not fit: " + cause};
    ended.unstarted = detached_calls(std::exchange(ended.last, {}).get());
  }
  Version* version = find(app);
  const RequestTable::Entry* entry = version != nullptr ? version->requests.find(id) : nullptr;
  const CheckpointPtr last = entry != nullptr ? entry->checkpoints.whole() : nullptr;
  if (ended.last) ended.last = last;
  std::vector<DetachedCall> calls = detached_calls(last.get());
  std::erase_if(calls, [&](const DetachedCall& one) {
    return !std::ranges::binary_search(ended.unstarted, one.call.number, {},
                                       [](const DetachedCall& told) { return told.call.number; });
  });
  ended.unstarted = std::move(calls);
  return ended;
}

RequestTable::Entry CheckpointCoordinator::forget(Version& version, const Ended& ended) {
  if (version.has_side_effects && ended.last) {
    // A retry must wait until the request's attempts are dead: the time until their kill, and as
    // long again for the kill to work.
    lingering_.add(ended.outcome.request, now_,
                   choose_ ? limits::time_to_stop : 2 * limits::lost_attempt_time);
  }
  return version.requests.take(ended.outcome.request);
}

void CheckpointCoordinator::pass_on_children() {
  for (auto& [app, event] : embedded_children_.out) {
    Version& version = *find(app);
    if (auto* child = std::get_if<event::StartRequest>(&event)) {
      start(version, std::move(child->checkpoint), OwnerId::own, {});
    } else {
      version.unsent.push_back(std::move(event));
    }
  }
  embedded_children_.out.clear();
}

void CheckpointCoordinator::record_ends(std::vector<Ended> ended) {
  if (recorder_ != nullptr && !ended.empty()) recorder_->on_ended(std::move(ended));
}

void CheckpointCoordinator::stop() {
  for (auto& [app, version] : versions_) {
    std::vector<Ended> stored;  // These go on at the next start.
    for (const RequestId id : version.requests.list()) {
      end(version,
          {{id, Outcome::State::cancelled, "the runtime stopped before the request ended"}},
          stored);
    }
    release_drains(version, version.drains.size());
    release_answers(version);
    if (recorder_ != nullptr || !sinks_.needs(app)) continue;
    log(LogLevel::warn, "the app stops, and " + sinks_.describe_backlog(app),
        {version.plan->spec.name});
  }
}

std::size_t CheckpointCoordinator::active_requests() const {
  std::size_t count = 0;
  for (const AppId app : active_) count += versions_.at(app).requests.size();
  return count;
}

// Commit batches.

void CheckpointCoordinator::advance(Time now) {
  now_ = now;
  while (const auto ready = writes_.take_ready()) {
    store(*find(ready->app), ready->owner, *ready->batch, ready->proposal);
  }
  for (const AppId app : sinks_.advance(now)) follow_sinks(*find(app));
  for (const AppId app : active_) {
    if (Version& version = versions_.at(app); version.drains_for_sinks > 0) follow_sinks(version);
  }
}

void CheckpointCoordinator::store(Version& version, OwnerId owner, news::CommitBatch& batch,
                                  ProposalId proposal) {
  Changes& changes = batch.changes;
  changes.app = version.plan->spec.name;
  changes.deployment = version.deployment;
  const auto keep = [&](const CheckpointPtr& checkpoint) {
    version.requests.place(checkpoint->request, owner).checkpoints.add(checkpoint);
  };
  for (const Changes::Fired& fired : changes.fired) keep(fired.checkpoint);
  for (const CheckpointPtr& checkpoint : changes.checkpoints) keep(checkpoint);
  for (const Ended& ended : changes.ended) forget(version, ended);
  const to_coordinator::Job then{stored_children_.on_storing(version.id, owner, changes)};
  const to_coordinator::Job for_sinks{sinks_.add(version.id, changes.sink_objects)};
  if (version.ownership != nullptr) {
    version.ownership->apply(version.id, batch);
    pass_on_from(*version.ownership);
  }
  Shard& shard = owner == OwnerId::own ? version.own : version.remote_shards.at(owner);
  shard = {true, std::move(batch.puts)};
  to_coordinator::Stored stored{version.id, owner};
  if (proposal != ProposalId{}) stored = {version.id, owner, version.replication, proposal};
  recorder_->record(std::move(changes), [post = post_, stored, then, for_sinks] {
    if (then.run) post(then);
    if (for_sinks.run) post(for_sinks);
    post(stored);
  });
  // Only now, so that the journal has its outbox entries before the first shard can erase them.
  if (version.ownership != nullptr) feed_triggers(version);
}

void CheckpointCoordinator::feed_triggers(const Version& version) {
  if (auto feed = version.ownership->take_feed()) {
    recorder_->feed(version.plan->spec.name, std::move(*feed));
  }
}

void CheckpointCoordinator::on(to_coordinator::Stored& stored) {
  if (const auto replication = stored.replication.lock()) {
    replication->settle(stored.proposal, true);
  }
  Version* version = find(stored.app);
  if (version == nullptr) return;
  const bool is_own = stored.owner == OwnerId::own;
  Shard& shard = is_own ? version->own : version->remote_shards.at(stored.owner);
  shard.is_storing = false;
  for (const auto& put : std::exchange(shard.storing_puts, {})) *put = PutResult::taken;
  stored_children_.on_stored(stored.app, stored.owner);
  if (shard.loss) return lose(stored.app, std::string{*shard.loss}, now_, stored.owner);
  if (!is_own || version->restart_at == never) tell(*version, stored.owner, event::Stored{});
}

void CheckpointCoordinator::take_deliveries(const std::string& name) {
  const auto replication = writes_.find(name);
  if (!replication || replication->deliveries.empty()) return;
  // Any version will do, and the last is the least likely to go meanwhile.
  std::uint64_t deployment = 0;
  for (const auto& [app, version] : versions_) {
    if (version.ownership != &ownerships_.at(name)) continue;
    deployment = std::max(deployment, version.deployment);
  }
  for (const ProposalId proposal : std::exchange(replication->deliveries, {})) {
    recorder_->record(
        {.app = name, .deployment = deployment, .edits = replication->release(proposal)},
        [post = post_, stored = to_coordinator::Stored{{}, {}, replication, proposal}] {
          post(stored);
        });
  }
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

// Lost engines.

void CheckpointCoordinator::lose(AppId app, const std::string& cause, Time now, OwnerId owner) {
  now_ = now;
  Version* found = find(app);
  if (found == nullptr) return;
  Version& version = *found;
  writes_.withdraw(app, owner);
  if (owner != OwnerId::own) {
    Shard& shard = version.remote_shards.at(owner);
    shard.loss = cause;
    if (shard.is_storing) return;
    version.remote_shards.erase(owner);
    return recover_requests(version, owner, cause);
  }
  version.unsent.clear();
  if (recorder_ == nullptr) {
    // One failed firing stands for the open batches and windows.
    if (has_cross_request_triggers(*version.plan)) add_firing(version, {++seed_, 0});
    recover_requests(version, owner, cause);
    return release_drains(version, version.drains.size());
  }
  version.restart_at = std::max(now, version.last_loss + time_between_restarts);
  version.last_loss = now;
  version.unsent.emplace_back(event::Control{version.controls});
  if (version.ownership != nullptr) {
    version.ownership->begin_resuming();
    version.ownership->disown(app);
    version.ownership->assign();
    pass_on_from(*version.ownership);
  }
  recover_requests(version, owner, cause);
  end_resuming(version);
  if (version.is_retiring) version.unsent.emplace_back(event::Drain{});
}

void CheckpointCoordinator::recover_requests(Version& version, OwnerId lost,
                                             const std::string& cause) {
  const Time stopped_at = choose_ ? now_ + limits::time_to_stop : now_;
  const std::vector<RequestId> ids = version.requests.list(lost);
  if (!ids.empty()) ++resumptions_;
  std::vector<Ended> ended;
  for (const RequestId id : ids) {
    const RequestTable::Entry& entry = *version.requests.find(id);
    CheckpointPtr last = entry.checkpoints.whole();
    if (auto outcome = entry.end_after_loss(id, cause)) {
      end(version, ended_at(std::move(*outcome), std::move(last)), ended);
      continue;
    }
    // Its own engine hears nothing until its last commit batch is stored.
    const OwnerId owner = lost == OwnerId::own ? lost : choose_owner(version, *last);
    start(version, std::move(last), owner, std::max(entry.side_effects_from, stopped_at));
  }
  record_ends(std::move(ended));
}

// Drains.

void CheckpointCoordinator::on(to_coordinator::Drain& drain) {
  Version* version = find(drain.app);
  if (version == nullptr) return;
  version->drains.push_back(
      {std::move(drain.done), drain.timeout ? later(now_, *drain.timeout) : never});
  version->unsent.emplace_back(event::Drain{drain.timeout});
}

void CheckpointCoordinator::release_drains(Version& version, std::size_t count) {
  for (; count > 0 && !version.drains.empty(); --count) {
    drained.push_back(std::move(version.drains.front().done));
    version.drains.pop_front();
    if (version.drains_for_sinks > 0) --version.drains_for_sinks;
  }
}

void CheckpointCoordinator::release_answers(Version& version) {
  std::ranges::move(std::exchange(version.held_answers, {}), std::back_inserter(answers));
}

Time CheckpointCoordinator::deadline_for_sinks(const Version& version) {
  Time deadline = never;
  for (std::size_t i = 0; i < version.drains_for_sinks; ++i) {
    deadline = std::min(deadline, version.drains[i].deadline);
  }
  return deadline;
}

void CheckpointCoordinator::follow_sinks(Version& version) {
  if (!sinks_.is_full(version.id)) release_answers(version);
  if (!sinks_.needs(version.id)) {
    if (std::exchange(version.retires_after_sinks, false))
      version.unsent.emplace_back(event::Drain{});
    return release_drains(version, version.drains_for_sinks);
  }
  if (version.drains_for_sinks == 0) return;
  if (deadline_for_sinks(version) > now_ && !sinks_.has_lasting_error(version.id)) return;
  release_answers(version);
  // One failed firing stands for what is not written.
  const RequestId id{++seed_, 0};
  add_firing(version, id);
  std::vector<Ended> none;
  end(version, {{id, Outcome::State::failed, sinks_.describe_backlog(version.id)}}, none);
  release_drains(version, version.drains_for_sinks);
}

void CheckpointCoordinator::on_drained(Version& version, std::size_t count) {
  version.drains_for_sinks = std::min(version.drains_for_sinks + count, version.drains.size());
  follow_sinks(version);
  // Another drain comes with the trigger, or when no other node serves the version.
  if (!version.is_retiring || version.ownership->awaits_trigger(version.id)) return;
  if (version.is_served_elsewhere) return;
  version.retires_after_sinks = sinks_.needs(version.id);
  if (version.retires_after_sinks) return;
  if (version.requests.size() == 0 && !version.own.is_storing && !has_remote_work(version) &&
      !version.ownership->has_objects(version.id)) {
    return unload(version.id);
  }
  version.unsent.emplace_back(event::Drain{});  // Work was on its way to it.
}

bool CheckpointCoordinator::has_remote_work(const Version& version) const {
  return version.requests.remote_count() > 0 || writes_.has_waiting(version.id) ||
         std::ranges::any_of(version.remote_shards,
                             [](const auto& entry) { return entry.second.is_storing; });
}

void CheckpointCoordinator::hold_drains(Version& version, Time now) const {
  auto& held = version.held;
  held.erase(held.begin(), held.upper_bound(now));
  if (!has_remote_work(version)) {
    if (held.empty()) return;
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
  if (version.unsent.empty() && version.held.empty()) return {};
  hold_drains(version, now);
  if (version.restart_at != never) {
    // What it resumes from must be on disk first, or `Context::load` might not find it.
    if (version.own.is_storing || version.restart_at > now) return {};
    version.restart_at = never;
  }
  return std::exchange(version.unsent, {});
}

Time CheckpointCoordinator::next_timer() const {
  Time next = std::min(writes_.next_timer(), sinks_.next_timer());
  for (const AppId app : active_) {
    const Version& version = versions_.at(app);
    if (!version.own.is_storing) next = std::min(next, version.restart_at);
    next = std::min(next, deadline_for_sinks(version));
    if (!version.held.empty()) next = std::min(next, version.held.begin()->first);
  }
  return next;
}

}  // namespace sakia::impl
