#include "actors/apps/served_app.hpp"

#include "actors/divisible.hpp"
#include "core/text.hpp"

#include <algorithm>
#include <set>

namespace sakia::impl {

ServedApp::ServedApp(AppStoragePtr its_storage, StoredApp record)
    : storage{std::move(its_storage)},
      slot{std::make_shared<AppSlot>(AppSlot{record.number, record.name, !storage->app.empty()})},
      admitted{std::make_shared<AdmissionCounter>()},
      puts{std::make_shared<AdmissionCounter>()},
      unstarted_children{std::make_shared<AdmissionCounter>()},
      visits{std::make_shared<AdmissionCounter>()},
      waiting_objects{std::make_shared<std::atomic<std::uint64_t>>(0)},
      rollout{std::move(record)} {}

ServedApp::ServedApp(AppStoragePtr its_storage, StoredApp record, AppCommons shared)
    : storage{std::move(its_storage)},
      slot{std::move(shared.slot)},
      admitted{std::move(shared.admitted)},
      puts{std::move(shared.puts)},
      unstarted_children{std::move(shared.unstarted_children)},
      visits{std::move(shared.visits)},
      waiting_objects{std::move(shared.waiting_objects)},
      rollout{std::move(record)} {}

Refusal ServedApp::not_loaded() const {
  return {
      Refusal::Kind::unavailable,
      "the app " + quote(name()) + " could not be loaded; deploy it again or delete it: " + error,
      true};
}

const VersionPtr& ServedApp::pin_of(std::uint64_t version) const {
  static const VersionPtr none;
  for (const VersionPtr* pin : {&current, &candidate, &previous}) {
    if (*pin && (*pin)->stored.number == version) return *pin;
  }
  return none;
}

bool ServedApp::is_fed_by_shards() const {
  return std::ranges::any_of(versions, [](const VersionPtr& version) {
    return version->may_span_shards &&
           std::ranges::any_of(version->handle.plan->triggers, is_across_requests);
  });
}

RouteClaims ServedApp::claims() const {
  if (follower) return follower->claims;
  RouteClaims claims;
  for (const VersionPtr& version : {current, candidate}) {
    if (version) claims.insert(version->routes->claims().begin(), version->routes->claims().end());
  }
  return claims;
}

const SinkStatus* ServedApp::full_sink() const {
  const auto found = std::ranges::find_if(sinks, &SinkStatus::is_full);
  return found == sinks.end() ? nullptr : &*found;
}

std::vector<Watermark> ServedApp::live_watermarks() const {
  std::vector<Watermark> live;
  if (watermarks.empty()) return live;
  std::set<std::string_view> names;
  for (const VersionPtr& version : versions) {
    if (is_idle(*version)) continue;
    for (const TriggerPlan& trigger : version->handle.plan->triggers) {
      const auto found = watermarks.find(trigger.name);
      if (trigger.type.in_request_order && found != watermarks.end() &&
          names.insert(trigger.name).second) {
        live.push_back(found->second);
      }
    }
  }
  return live;
}

}  // namespace sakia::impl
