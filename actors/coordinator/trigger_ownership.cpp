#include "actors/coordinator/trigger_ownership.hpp"

#include "actors/coordinator/request_reach.hpp"
#include "buckets/workflow/input_queue.hpp"

#include <algorithm>

namespace sakia::impl {

void TriggerOwnership::add(AppId app, std::uint64_t deployment, const Plan& plan) {
  if (const auto known = std::ranges::find(versions_, app, &Version::app);
      known != versions_.end()) {
    std::rotate(known, known + 1, versions_.end());
    return;
  }
  Version& version = versions_.emplace_back(Version{app, deployment});
  for (TriggerIndex i = 0; i < plan.triggers.size(); ++i) {
    const TriggerPlan& trigger = plan.triggers[i];
    if (trigger.type.saves_state) version.triggers[trigger.state_name()] = {i, trigger.signature};
    if (trigger.type.scope != TriggerType::Scope::app) continue;
    version.triggers[trigger.name] = {i, trigger.signature, trigger.keeps_order()};
  }
}

void TriggerOwnership::remove(AppId app) {
  disown(app);
  std::erase_if(versions_, [&](const Version& one) { return one.app == app; });
}

void TriggerOwnership::disown(AppId app) {
  std::erase_if(owners_, [&](const auto& entry) { return entry.second.app == app; });
  for (auto& [trigger, apps] : waiting_) std::erase(apps, app);
  Version* version = find(app);
  if (version == nullptr) return;
  version->resume_count = 0;
  for (auto& [name, trigger] : version->triggers) {
    trigger.hold = never;
    trigger.unreported.clear();
  }
}

TriggerOwnership::Version* TriggerOwnership::find(AppId app) {
  const auto found = std::ranges::find(versions_, app, &Version::app);
  return found == versions_.end() ? nullptr : &*found;
}

void TriggerOwnership::end_resuming() {
  if (streams_.resuming > 0 && --streams_.resuming == 0) update_holds();
}

void TriggerOwnership::on_resume(AppId app, const Plan& plan, const Checkpoint& checkpoint,
                                 Time now) {
  Version& version = *find(app);
  ++version.resume_count;
  const auto is_elsewhere = [&](const auto& entry) {
    if (!entry.second.keeps_order) return false;
    if (owns_none_) return true;
    const Owner& owner = owners_.at(entry.first);
    return owner.app != app || owner.is_yielding;
  };
  if (std::ranges::none_of(version.triggers, is_elsewhere)) return;
  Time position = checkpoint.begun_at == Time{} ? now : checkpoint.begun_at;
  // It may be a firing, or have sent objects that wait for the rest of it.
  if (checkpoint.last_serial > 0) position = InputQueue::hold_all;
  // A further shard may always have some new request, and a trigger that is held is never idle.
  const bool is_new = owns_none_ && checkpoint.last_serial == 0;
  for (auto& [name, trigger] : version.triggers) {
    if (!trigger.keeps_order) continue;
    if (is_new && !may_send_to(plan, checkpoint, plan.triggers[trigger.index].bucket)) continue;
    auto& unreported = trigger.unreported;
    while (!unreported.empty() && unreported.back().second >= position) unreported.pop_back();
    unreported.emplace_back(version.resume_count, position);
  }
  update_holds();
}

Time TriggerOwnership::hold_of(const std::string& trigger) const {
  Time hold = never;
  for (const Version& version : versions_) {
    const auto found = version.triggers.find(trigger);
    if (found == version.triggers.end() || !found->second.keeps_order) continue;
    if (streams_.resuming > 0) return InputQueue::hold_all;
    hold = std::min(hold, found->second.hold);
    const auto& unreported = found->second.unreported;
    if (!unreported.empty()) hold = std::min(hold, unreported.front().second);
  }
  for (const auto& [source, holds] : holds_of_shards_) {
    const auto found = holds.find(trigger);
    if (found != holds.end()) hold = std::min(hold, found->second);
  }
  return hold;
}

TriggerFeed& TriggerOwnership::next_feed() {
  return feed_ ? *feed_ : feed_.emplace(TriggerFeed{.holds = fed_holds_});
}

void TriggerOwnership::feed_holds() {
  TriggerFeed::Holds holds;
  for (const Version& version : versions_) {
    for (const auto& [name, trigger] : version.triggers) {
      if (const Time hold = hold_of(name); hold != never) holds[name] = hold;
    }
  }
  if (holds != fed_holds_) next_feed().holds = fed_holds_ = std::move(holds);
}

void TriggerOwnership::apply(TriggerFeed feed) {
  for (auto& [id, entry] : feed.entries) {
    streams_.outbox_entries.emplace(id, std::move(entry));
    deliver(id);
  }
  holds_of_shards_[feed.source] = std::move(feed.holds);
  update_holds();
}

void TriggerOwnership::update_holds() {
  if (owns_none_) return feed_holds();
  for (auto& [name, owner] : owners_) {
    const Time hold = hold_of(name);
    if (owner.is_yielding || std::exchange(owner.hold, hold) == hold) continue;
    out.emplace_back(owner.app, event::Hold{owner.trigger, hold});
  }
}

const TriggerOwnership::Version& TriggerOwnership::newest_with(const std::string& trigger) const {
  return *std::find_if(versions_.rbegin(), versions_.rend(),
                       [&](const Version& one) { return one.triggers.contains(trigger); });
}

void TriggerOwnership::assign() {
  if (owns_none_) return update_holds();
  for (const Version& version : versions_) {
    for (const auto& [name, trigger] : version.triggers) {
      if (&newest_with(name) == &version) assign(name, version);
    }
  }
  update_holds();
}

const TriggerOwnership::Version& TriggerOwnership::next_owner(const std::string& trigger,
                                                              const Version& newest) {
  const auto apps = waiting_.find(trigger);
  return apps == waiting_.end() || apps->second.empty() ? newest : *find(apps->second.front());
}

void TriggerOwnership::note_wanted(const Version& version, TriggerIndex actor) {
  for (const auto& [name, trigger] : version.triggers) {
    const auto owner = owners_.find(name);
    const bool is_on_its_way = owner != owners_.end() && owner->second.app == version.app;
    if (trigger.index == actor && !is_on_its_way) waiting_[name].push_back(version.app);
  }
}

void TriggerOwnership::assign(const std::string& trigger, const Version& newest) {
  if (!owners_.contains(trigger)) {
    // Only the trigger that heard a log can play it again, and so make an image for another.
    const Version* first = &next_owner(trigger, newest);
    const auto stream = streams_.triggers.find(trigger);
    if (stream != streams_.triggers.end() && !stream->second.log.empty() &&
        stream->second.image.signature != newest.triggers.at(trigger).signature) {
      const auto author =
          std::ranges::find(versions_, stream->second.deployment, &Version::deployment);
      if (author != versions_.end()) first = &*author;
    }
    adopt(trigger, *first);
  }
  Owner& owner = owners_.at(trigger);
  if (owner.app == next_owner(trigger, newest).app || std::exchange(owner.is_yielding, true))
    return;
  out.emplace_back(owner.app, event::Yield{owner.trigger});
}

void TriggerOwnership::adopt(const std::string& trigger, const Version& version) {
  const TriggerIndex index = version.triggers.at(trigger).index;
  const Time hold = hold_of(trigger);
  owners_[trigger] = {version.app, index, false, hold};
  if (waiting_.contains(trigger)) std::erase(waiting_.at(trigger), version.app);
  // The outbox entries below are in no order, so the trigger waits until it has them all.
  const bool keeps_order = version.triggers.at(trigger).keeps_order;
  event::Adopt adopt{index, nullptr, keeps_order ? InputQueue::hold_all : hold};
  if (const auto stream = streams_.triggers.find(trigger); stream != streams_.triggers.end()) {
    adopt.stream = std::make_shared<const Stream>(stream->second);
  }
  out.emplace_back(version.app, std::move(adopt));
  for (const auto& [id, outbox_entry] : streams_.outbox_entries) {
    if (outbox_entry.trigger != trigger) continue;
    out.emplace_back(version.app, event::Deliver{index, id, outbox_entry});
  }
  if (keeps_order) out.emplace_back(version.app, event::Hold{index, hold});
}

void TriggerOwnership::deliver(OutboxEntryId id) {
  if (owns_none_) {
    next_feed().entries.emplace_back(id, std::move(streams_.outbox_entries.extract(id).mapped()));
    return;
  }
  const OutboxEntry& outbox_entry = streams_.outbox_entries.at(id);
  const auto owner = owners_.find(outbox_entry.trigger);
  if (owner == owners_.end() || owner->second.is_yielding) return;  // The next one gets it.
  Owner& to = owner->second;
  // They are in no order, so a trigger that keeps one waits until it has them all.
  if (find(to.app)->triggers.at(outbox_entry.trigger).keeps_order &&
      std::exchange(to.hold, InputQueue::hold_all) != InputQueue::hold_all) {
    out.emplace_back(to.app, event::Hold{to.trigger, to.hold});
  }
  out.emplace_back(to.app, event::Deliver{to.trigger, id, outbox_entry});
}

void TriggerOwnership::apply(AppId from, const news::CommitBatch& commit_batch) {
  const Changes& changes = commit_batch.changes;
  for (const Changes::StreamChange& change : changes.streams) {
    Stream& stream = streams_.triggers[change.trigger];
    if (change.image) stream = {changes.deployment, *change.image};
    stream.log.insert(stream.log.end(), change.events.begin(), change.events.end());
  }
  streams_.outbox_entries.insert(changes.new_outbox_entries.begin(),
                                 changes.new_outbox_entries.end());
  for (const OutboxEntryId& id : changes.delivered_outbox_entries)
    streams_.outbox_entries.erase(id);

  for (const OutboxEntryId& id : commit_batch.forwarded) deliver(id);
  // A version with a trigger that keeps an order has no remote shards, so this is its own engine's
  // commit batch.
  Version& version = *find(from);
  for (auto& [name, trigger] : version.triggers) {
    auto& unreported = trigger.unreported;
    while (!unreported.empty() && unreported.front().first <= commit_batch.resumes) {
      unreported.pop_front();
    }
    const auto hold = std::ranges::find(commit_batch.holds, trigger.index, &event::Hold::trigger);
    trigger.hold = hold == commit_batch.holds.end() ? never : hold->from;
  }
  if (commit_batch.yielded.empty() && commit_batch.wanted.empty()) return update_holds();
  std::erase_if(owners_, [&](const auto& entry) {
    return entry.second.app == from &&
           std::ranges::count(commit_batch.yielded, entry.second.trigger) > 0;
  });
  for (const TriggerIndex actor : commit_batch.wanted) note_wanted(version, actor);
  assign();
}

bool TriggerOwnership::has_objects(const std::string& trigger) const {
  const auto stream = streams_.triggers.find(trigger);
  if (stream != streams_.triggers.end() &&
      !(stream->second.image.held.empty() && stream->second.log.empty())) {
    return true;
  }
  return std::any_of(streams_.outbox_entries.begin(), streams_.outbox_entries.end(),
                     [&](const auto& entry) { return entry.second.trigger == trigger; });
}

bool TriggerOwnership::has_objects(AppId app) const {
  return std::ranges::any_of(owners_, [&](const auto& entry) {
    return newest_with(entry.first).app == app && has_objects(entry.first);
  });
}

AppId TriggerOwnership::successor_of(AppId app, const Plan& plan, const Checkpoint& request) {
  std::vector<std::string> states;
  for (const TriggerImage& image : request.triggers) {
    const auto trigger = std::ranges::find(plan.triggers, image.name, &TriggerPlan::name);
    if (image.held.empty() || trigger == plan.triggers.end()) continue;
    if (trigger->type.saves_state) states.push_back(trigger->state_name());
  }
  if (request.window && states.empty() && find(last_successor_) != nullptr) return last_successor_;
  const auto newest = std::find_if(versions_.rbegin(), versions_.rend(), [&](const Version& one) {
    return std::ranges::all_of(states, [&](auto& name) { return one.triggers.contains(name); });
  });
  last_successor_ = newest == versions_.rend() ? app : newest->app;
  return last_successor_;
}

bool TriggerOwnership::awaits_trigger(AppId app) const {
  return std::ranges::any_of(owners_, [&](const auto& entry) {
    return newest_with(entry.first).app == app && entry.second.app != app;
  });
}

}  // namespace sakia::impl
