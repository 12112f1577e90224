#include "actors/keeper.hpp"

#include "core/limits.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// After causing so many, a request fails.
constexpr int most_crashes = 3;
/// Keeps actors that fail at once from taking the whole thread.
constexpr Duration time_between_restarts = std::chrono::milliseconds{100};

}  // namespace

Keeper::Version* Keeper::find(AppId app) {
  const auto found = versions_.find(app);
  return found == versions_.end() ? nullptr : &found->second;
}

void Keeper::load(AppId app, std::shared_ptr<const Plan> plan) {
  Version& version = versions_[app];
  version.has_side_effects = std::ranges::any_of(plan->spec.functions, &FunctionSpec::side_effects);
  version.plan = std::move(plan);
}

void Keeper::apply(KeeperCall call, Time now) {
  now_ = now;
  std::visit([this](auto& which) { on(which); }, call);
}

void Keeper::on(keep::Install& install) {
  Lineage* lineage = nullptr;
  for (const auto& [app, deployment, hash] : install.versions) {
    Version* version = find(app);
    if (version == nullptr) continue;
    const std::string& name = version->plan->spec.name;
    lineage = &lineages_.try_emplace(name, std::move(*install.stored)).first->second;
    lineage->add(app, deployment, *version->plan);
    version->lineage = lineage;
    version->deployment = deployment;
  }
  if (lineage == nullptr) return;
  lineage->assign();
  pass_on_from(*lineage);
  // A trigger that one of them has been waiting for may now pass it by.
  for (auto& [app, version] : versions_) {
    if (version.lineage == lineage && version.is_retiring)
      version.unsent.emplace_back(event::Drain{});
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
    keep(*version, resume->checkpoint);
    if (const auto last = cut_off_.find(id); last != cut_off_.end()) {
      resume->side_effects_from = last->second;
    }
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
  version->unsent.push_back(std::move(tell.event));
}

void Keeper::on(keep::Stored& stored) {
  Version* version = find(stored.app);
  if (version == nullptr) return;
  version->is_storing = false;
  for (const auto& put : std::exchange(version->storing_puts, {})) *put = PutResult::taken;
  if (version->restart_at == never) version->unsent.emplace_back(event::Stored{});
}

void Keeper::keep(Version& version, CheckpointPtr checkpoint) {
  Kept& kept = version.requests[checkpoint->request];
  if (kept.number == 0) kept.number = ++request_count_;
  kept.checkpoint = std::move(checkpoint);
}

void Keeper::forget(Version& version, const Ended& ended) {
  const RequestId id = ended.outcome.request;
  version.requests.erase(id);
  while (!cut_off_by_time_.empty() && cut_off_by_time_.front().first <= now_) {
    const auto [time, old] = cut_off_by_time_.front();
    if (cut_off_[old] <= time) cut_off_.erase(old);
    cut_off_by_time_.pop_front();
  }
  if (!version.has_side_effects || !ended.last) return;
  // A lost attempt is killed after that time; the other half is for the kill to work.
  cut_off_by_time_.emplace_back(cut_off_[id] = now_ + 2 * limits::lost_attempt_time, id);
}

void Keeper::hear(AppId from, std::vector<News> news, Time now) {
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
      on_cut(from, *version, **cut);
    } else if (const auto* culprit = std::get_if<news::Culprit>(&item)) {
      const auto kept = version->requests.find(culprit->request);
      if (kept != version->requests.end()) ++kept->second.crashes;
    } else {
      has_drained = has_drained || std::holds_alternative<news::Drained>(item);
    }
  }
  if (!ended.empty()) recorder_.on_ended(std::move(ended));
  if (has_drained) on_drained(from, *version);
}

void Keeper::on_cut(AppId app, Version& version, news::Cut& cut) {
  Changes& changes = cut.changes;
  changes.app = version.plan->spec.name;
  changes.deployment = version.deployment;
  for (const Changes::Fired& fired : changes.fired) keep(version, fired.checkpoint);
  for (const CheckpointPtr& checkpoint : changes.checkpoints) keep(version, checkpoint);
  for (const Ended& ended : changes.ended) forget(version, ended);
  if (version.lineage != nullptr) {
    version.lineage->apply(app, cut);
    pass_on_from(*version.lineage);
  }
  version.is_storing = true;
  version.storing_puts = std::move(cut.puts);
  recorder_.record(std::move(changes), [on_stored = on_stored_, app] { on_stored(app); });
}

void Keeper::on_drained(AppId app, Version& version) {
  // Another drain comes with the trigger.
  if (!version.is_retiring || version.lineage->awaits_trigger(app)) return;
  if (version.requests.empty() && !version.is_storing && !version.lineage->has_objects(app)) {
    return unload(app);
  }
  version.unsent.emplace_back(event::Drain{});  // Work was on its way to it.
}

void Keeper::pass_on_from(Lineage& lineage) {
  std::vector<AppId> retiring;
  for (auto& [app, event] : std::exchange(lineage.out, {})) {
    Version& version = versions_.at(app);
    if (version.is_retiring && std::holds_alternative<event::Adopt>(event)) retiring.push_back(app);
    version.unsent.push_back(std::move(event));
  }
  for (const AppId app : retiring) versions_.at(app).unsent.emplace_back(event::Drain{});
}

void Keeper::unload(AppId app) {
  Version version = std::move(versions_.extract(app).mapped());
  unloads.emplace_back(app, std::move(version.when_unloaded));
  if (version.lineage == nullptr) return;
  version.lineage->remove(app);
  version.lineage->assign();
  pass_on_from(*version.lineage);
  if (version.lineage->is_empty()) lineages_.erase(version.plan->spec.name);
}

void Keeper::lose(AppId app, const std::string& cause, Time now) {
  now_ = now;
  Version& version = versions_.at(app);
  version.restart_at = std::max(now, version.last_loss + time_between_restarts);
  version.last_loss = now;
  version.unsent.clear();
  if (version.controls) version.unsent.emplace_back(event::Control{version.controls});
  if (version.lineage != nullptr) {
    version.lineage->disown(app);
    version.lineage->assign();
    pass_on_from(*version.lineage);
  }

  std::vector<Kept> oldest_first;
  for (const auto& [id, kept] : version.requests) oldest_first.push_back(kept);
  std::ranges::sort(oldest_first, {}, &Kept::number);
  std::vector<Ended> ended;
  for (const Kept& kept : oldest_first) {
    const RequestId id = kept.checkpoint->request;
    if (kept.is_cancelled) {
      ended.push_back({{id, Outcome::State::cancelled, cancelled_text}, kept.checkpoint});
    } else if (kept.crashes >= most_crashes) {
      ended.push_back({{id, Outcome::State::failed, cause}, kept.checkpoint});
    } else {
      version.unsent.emplace_back(event::Resume{kept.checkpoint});
    }
  }
  if (version.is_retiring) version.unsent.emplace_back(event::Drain{});
  for (const Ended& end : ended) forget(version, end);
  if (!ended.empty()) recorder_.on_ended(std::move(ended));
}

std::vector<Event> Keeper::take_events(AppId app, Time now) {
  Version& version = versions_.at(app);
  if (version.restart_at != never) {
    // What it resumes from must be on disk first, or `Context::load` might not find it.
    if (version.is_storing || version.restart_at > now) return {};
    version.restart_at = never;
  }
  return std::exchange(version.unsent, {});
}

Time Keeper::next_timer() const {
  Time next = never;
  for (const auto& [app, version] : versions_) {
    if (!version.is_storing) next = std::min(next, version.restart_at);
  }
  return next;
}

std::size_t Keeper::active_requests() const {
  std::size_t count = 0;
  for (const auto& [app, version] : versions_) count += version.requests.size();
  return count;
}

}  // namespace sakia::impl
