#include "actors/lineage.hpp"

#include <algorithm>

namespace sakia::impl {

void Lineage::add(AppId app, std::uint64_t deployment, const Plan& plan) {
  std::erase_if(versions_, [&](const Version& one) { return one.app == app; });
  Version& version = versions_.emplace_back(Version{app, deployment});
  for (TriggerIndex i = 0; i < plan.triggers.size(); ++i) {
    const TriggerPlan& trigger = plan.triggers[i];
    if (trigger.type.scope != TriggerType::Scope::app) continue;
    version.triggers[trigger.name] = {i, trigger.signature};
  }
}

void Lineage::remove(AppId app) {
  disown(app);
  std::erase_if(versions_, [&](const Version& one) { return one.app == app; });
}

void Lineage::disown(AppId app) {
  std::erase_if(owners_, [&](const auto& entry) { return entry.second.app == app; });
}

const Lineage::Version& Lineage::newest_with(const std::string& trigger) const {
  return *std::find_if(versions_.rbegin(), versions_.rend(),
                       [&](const Version& one) { return one.triggers.contains(trigger); });
}

void Lineage::assign() {
  for (const Version& version : versions_) {
    for (const auto& [name, trigger] : version.triggers) {
      if (&newest_with(name) == &version) assign(name, version);
    }
  }
}

void Lineage::assign(const std::string& trigger, const Version& newest) {
  if (!owners_.contains(trigger)) {
    // Only the trigger that heard a log can play it again, and so make an image for another.
    const Version* first = &newest;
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
  if (owner.app == newest.app || std::exchange(owner.is_yielding, true)) return;
  out.emplace_back(owner.app, event::Yield{owner.trigger});
}

void Lineage::adopt(const std::string& trigger, const Version& version) {
  const TriggerIndex index = version.triggers.at(trigger).index;
  owners_[trigger] = {version.app, index};
  event::Adopt adopt{index};
  if (const auto stream = streams_.triggers.find(trigger); stream != streams_.triggers.end()) {
    adopt.stream = std::make_shared<const Stream>(stream->second);
  }
  out.emplace_back(version.app, std::move(adopt));
  for (const auto& [id, parcel] : streams_.parcels) {
    if (parcel.trigger != trigger) continue;
    out.emplace_back(version.app, event::Deliver{index, id, parcel});
  }
}

void Lineage::apply(AppId from, const news::Cut& cut) {
  const Changes& changes = cut.changes;
  for (const Changes::StreamChange& change : changes.streams) {
    Stream& stream = streams_.triggers[change.trigger];
    if (change.image) stream = {changes.deployment, *change.image};
    stream.log.insert(stream.log.end(), change.events.begin(), change.events.end());
  }
  streams_.parcels.insert(changes.new_parcels.begin(), changes.new_parcels.end());
  for (const ParcelId& id : changes.delivered_parcels) streams_.parcels.erase(id);

  for (const ParcelId& id : cut.forwarded) {
    const Parcel& parcel = streams_.parcels.at(id);
    const auto owner = owners_.find(parcel.trigger);
    if (owner == owners_.end() || owner->second.is_yielding) continue;  // The next one gets it.
    out.emplace_back(owner->second.app, event::Deliver{owner->second.trigger, id, parcel});
  }
  if (cut.yielded.empty()) return;
  std::erase_if(owners_, [&](const auto& entry) {
    return entry.second.app == from && std::ranges::count(cut.yielded, entry.second.trigger) > 0;
  });
  assign();
}

bool Lineage::has_objects(const std::string& trigger) const {
  const auto stream = streams_.triggers.find(trigger);
  if (stream != streams_.triggers.end() &&
      !(stream->second.image.held.empty() && stream->second.log.empty())) {
    return true;
  }
  return std::any_of(streams_.parcels.begin(), streams_.parcels.end(),
                     [&](const auto& entry) { return entry.second.trigger == trigger; });
}

bool Lineage::has_objects(AppId app) const {
  return std::ranges::any_of(owners_, [&](const auto& entry) {
    return newest_with(entry.first).app == app && has_objects(entry.first);
  });
}

bool Lineage::awaits_trigger(AppId app) const {
  return std::ranges::any_of(owners_, [&](const auto& entry) {
    return newest_with(entry.first).app == app && entry.second.app != app;
  });
}

}  // namespace sakia::impl
