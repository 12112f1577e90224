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

Keeper::Version* Keeper::find(AppId app) {
  const auto found = versions_.find(app);
  if (found == versions_.end()) return nullptr;
  if (!std::exchange(found->second.is_stirred, true)) stirred_.push_back(app);
  return &found->second;
}

const std::vector<AppId>& Keeper::stirred() {
  std::erase_if(stirred_, [this](AppId app) {
    Version& version = versions_.at(app);
    version.is_stirred = !version.requests.empty() || !version.unsent.empty() ||
                         !version.held.empty() || version.restart_at != never;
    return !version.is_stirred;
  });
  return stirred_;
}

void Keeper::load(AppId app, std::shared_ptr<const Plan> plan,
                  std::shared_ptr<VaultAccess> access) {
  Version& version = versions_[app];
  version.access = std::move(access);
  version.has_side_effects = plan->has_side_effects();
  version.plan = std::move(plan);
}

void Keeper::apply(KeeperCall call, Time now) {
  now_ = now;
  std::visit([this](auto& which) { this->on(which); }, call);
}

void Keeper::on(keep::Install& install) {
  Lineage* lineage = nullptr;
  for (const auto& [app, deployment, hash, deposit] : install.versions) {
    Version* version = find(app);
    if (version == nullptr) continue;
    const std::string& name = version->plan->spec.name;
    lineage = &lineages_.try_emplace(name, std::move(*install.stored)).first->second;
    lineage->add(app, deployment, *version->plan);
    version->lineage = lineage;
    version->deployment = deployment;
    if (version->access && !version->steward) open_collections(*version, deposit);
  }
  if (lineage == nullptr) return;
  lineage->assign();
  pass_on_from(*lineage);
  // A trigger that one of them has been waiting for may now pass it by.
  for (auto& [app, version] : versions_) {
    if (version.lineage == lineage && version.is_retiring)
      find(app)->unsent.emplace_back(event::Drain{});
  }
}

void Keeper::on(keep::Retire& retire) {
  Version* version = find(retire.app);
  if (version == nullptr) return;
  version->when_unloaded.push_back(std::move(retire.done));
  if (version->lineage == nullptr) return unload(retire.app);
  version->is_retiring = true;
  version->unsent.emplace_back(event::Drain{});
}

void Keeper::on(keep::Remove& remove) {
  std::vector<AppId> apps;
  std::vector<Ended> ended;
  for (auto& [app, version] : versions_) {
    // One that is not installed yet belongs to a deploy that will come after this.
    if (version.lineage == nullptr || version.plan->spec.name != remove.name) continue;
    apps.push_back(app);
    version.lineage = nullptr;
    version.when_unloaded.push_back(remove.done);
    for (const auto& [id, kept] : version.requests) {
      ended.push_back({{id, Outcome::State::cancelled, "the app was deleted"}});
    }
  }
  lineages_.erase(remove.name);
  for (const AppId app : apps) unload(app);
  stewards_.erase(remove.name);
  if (!ended.empty()) recorder_.on_ended(std::move(ended));
}

void Keeper::on(keep::Tell& tell) {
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
    keep(*version, resume->checkpoint, choose_home(tell.app, *resume->checkpoint))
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
    for (const auto& [home, branch] : version->branches) {
      this->tell(tell.app, *version, home, tell.event);
    }
  }
  const HomeId home = home_for(*version, tell.event);
  const bool is_resume = std::holds_alternative<event::Resume>(tell.event);
  this->tell(tell.app, *version, home, std::move(tell.event));
  if (is_resume) end_resuming(*version);
}

HomeId Keeper::choose_home(AppId app, const Checkpoint& checkpoint) {
  return choose_ ? choose_(app, checkpoint) : HomeId::own;
}

HomeId Keeper::home_for(const Version& version, const Event& event) {
  if (version.away == 0) return HomeId::own;
  RequestId id;
  if (const auto* e = std::get_if<event::Resume>(&event)) id = e->checkpoint->request;
  if (const auto* e = std::get_if<event::Cancel>(&event)) id = e->request;
  if (const auto* e = std::get_if<event::PutInto>(&event)) id = e->put->request;
  if (const auto* e = std::get_if<event::InspectRequest>(&event)) id = e->request;
  const auto kept = version.requests.find(id);
  return kept == version.requests.end() ? HomeId::own : kept->second.home;
}

void Keeper::end_resuming(Version& version) {
  if (version.lineage == nullptr) return;
  version.lineage->end_resuming();
  pass_on_from(*version.lineage);
}

void Keeper::tell(AppId app, Version& version, HomeId home, Event event) {
  if (home == HomeId::own) {
    const auto* resume = std::get_if<event::Resume>(&event);
    if (resume != nullptr && version.lineage != nullptr) {
      version.lineage->on_resume(app, *resume->checkpoint, now_);
    }
    version.unsent.push_back(std::move(event));
  } else {
    for_branches.push_back({app, home, std::move(event)});
  }
}

void Keeper::open(AppId app, HomeId home) {
  Version* version = find(app);
  if (version == nullptr) return;
  version->branches[home];
  tell(app, *version, home, event::Control{version->controls});
}

void Keeper::on(keep::Stored& stored) {
  if (const auto steward = stored.steward.lock()) steward->settle(stored.proposal, true);
  Version* version = find(stored.app);
  if (version == nullptr) return;
  const bool is_own = stored.home == HomeId::own;
  Home& home = is_own ? version->own : version->branches.at(stored.home);
  home.is_storing = false;
  for (const auto& put : std::exchange(home.storing_puts, {})) *put = PutResult::taken;
  if (!is_own) --version->away;
  if (home.loss) return lose(stored.app, std::string{*home.loss}, now_, stored.home);
  if (!is_own || version->restart_at == never) {
    tell(stored.app, *version, stored.home, event::Stored{});
  }
}

Keeper::Kept& Keeper::keep(Version& version, CheckpointPtr checkpoint, HomeId home) {
  Kept& kept = version.requests[checkpoint->request];
  if (kept.number == 0) kept.number = ++request_count_;
  kept.checkpoint = std::move(checkpoint);
  move(version, kept, home);
  return kept;
}

void Keeper::move(Version& version, Kept& kept, HomeId home) {
  if (kept.home != HomeId::own) --version.away;
  if (home != HomeId::own) ++version.away;
  kept.home = home;
}

void Keeper::forget(Version& version, const Ended& ended) {
  const RequestId id = ended.outcome.request;
  if (const auto kept = version.requests.extract(id)) move(version, kept.mapped(), HomeId::own);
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

void Keeper::hear(AppId from, std::vector<News> news, Time now, HomeId home) {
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
    } else if (auto* cut = std::get_if<std::shared_ptr<news::Cut>>(&item)) {
      (*cut)->changes.edits.empty() ? on_cut(from, *version, home, **cut)
                                    : propose(from, *version, home, std::move(*cut));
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

void Keeper::on_cut(AppId app, Version& version, HomeId home, news::Cut& cut, ProposalId proposal) {
  Changes& changes = cut.changes;
  changes.app = version.plan->spec.name;
  changes.deployment = version.deployment;
  for (const Changes::Fired& fired : changes.fired) keep(version, fired.checkpoint, home);
  for (const CheckpointPtr& checkpoint : changes.checkpoints) keep(version, checkpoint, home);
  for (const Ended& ended : changes.ended) forget(version, ended);
  if (version.lineage != nullptr) {
    version.lineage->apply(app, cut);
    pass_on_from(*version.lineage);
  }
  (home == HomeId::own ? version.own : version.branches.at(home)) = {true, std::move(cut.puts)};
  if (home != HomeId::own) ++version.away;
  keep::Stored stored{app, home};
  if (proposal != ProposalId{}) stored = {app, home, version.steward, proposal};
  recorder_.record(std::move(changes), [post = post_, stored] { post(stored); });
}

void Keeper::on_drained(AppId app, Version& version) {
  // Another drain comes with the trigger.
  if (!version.is_retiring || version.lineage->awaits_trigger(app)) return;
  if (version.is_lent) return;  // And one once it is not.
  if (version.requests.empty() && !version.own.is_storing && version.away == 0 &&
      !version.lineage->has_objects(app)) {
    return unload(app);
  }
  version.unsent.emplace_back(event::Drain{});  // Work was on its way to it.
}

void Keeper::pass_on_from(Lineage& lineage) {
  std::vector<AppId> retiring;
  for (auto& [app, event] : std::exchange(lineage.out, {})) {
    Version& version = *find(app);
    if (version.is_retiring && std::holds_alternative<event::Adopt>(event)) retiring.push_back(app);
    version.unsent.push_back(std::move(event));
  }
  for (const AppId app : retiring) versions_.at(app).unsent.emplace_back(event::Drain{});
}

void Keeper::unload(AppId app) {
  Version version = std::move(versions_.extract(app).mapped());
  std::erase(stirred_, app);
  withdraw(app, version, HomeId::own);
  for (const auto& [home, branch] : version.branches) withdraw(app, version, home);
  unloads.emplace_back(app, std::move(version.when_unloaded));
  if (version.lineage == nullptr) return;
  version.lineage->remove(app);
  version.lineage->assign();
  pass_on_from(*version.lineage);
  if (version.lineage->is_empty()) lineages_.erase(version.plan->spec.name);
}

void Keeper::lose(AppId app, const std::string& cause, Time now, HomeId home) {
  now_ = now;
  Version* found = find(app);
  if (found == nullptr) return;
  Version& version = *found;
  withdraw(app, version, home);
  if (home != HomeId::own) {
    Home& branch = version.branches.at(home);
    branch.loss = cause;
    if (branch.is_storing) return;
    version.branches.erase(home);
    return resume_all(app, version, home, cause);
  }
  version.restart_at = std::max(now, version.last_loss + time_between_restarts);
  version.last_loss = now;
  version.unsent.clear();
  version.unsent.emplace_back(event::Control{version.controls});
  if (version.lineage != nullptr) {
    version.lineage->begin_resuming();
    version.lineage->disown(app);
    version.lineage->assign();
    pass_on_from(*version.lineage);
  }
  resume_all(app, version, home, cause);
  end_resuming(version);
  if (version.is_retiring) version.unsent.emplace_back(event::Drain{});
}

void Keeper::resume_all(AppId app, Version& version, HomeId lost, const std::string& cause) {
  const Time stopped_at = choose_ ? now_ + limits::time_to_stop : Time{};
  std::vector<Kept> oldest_first;
  for (const auto& [id, kept] : version.requests) {
    if (kept.home == lost) oldest_first.push_back(kept);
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
      // Its own ledger hears nothing until its last cut is stored.
      const HomeId home = lost == HomeId::own ? lost : choose_home(app, *kept.checkpoint);
      Time& from = keep(version, kept.checkpoint, home).side_effects_from;
      from = std::max(from, stopped_at);
      tell(app, version, home, event::Resume{kept.checkpoint, from});
    }
  }
  for (const Ended& end : ended) forget(version, end);
  if (!ended.empty()) recorder_.on_ended(std::move(ended));
}

void Keeper::hold_drains(Version& version, Time now) {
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

std::vector<Event> Keeper::take_events(AppId app, Time now) {
  Version& version = versions_.at(app);
  if (version.away > 0 || !version.held.empty()) hold_drains(version, now);
  if (version.restart_at != never) {
    // What it resumes from must be on disk first, or `Context::load` might not find it.
    if (version.own.is_storing || version.restart_at > now) return {};
    version.restart_at = never;
  }
  return std::exchange(version.unsent, {});
}

Time Keeper::next_timer() const {
  Time next = never;
  for (const auto& [from, each] : proposed_) {
    next = std::min(next, versions_.at(from.first).steward->next_timer());
  }
  for (const AppId app : stirred_) {
    const Version& version = versions_.at(app);
    if (!version.own.is_storing) next = std::min(next, version.restart_at);
    if (!version.held.empty()) next = std::min(next, version.held.begin()->first);
  }
  return next;
}

std::size_t Keeper::active_requests() const {
  std::size_t count = 0;
  for (const AppId app : stirred_) count += versions_.at(app).requests.size();
  return count;
}

}  // namespace sakia::impl
