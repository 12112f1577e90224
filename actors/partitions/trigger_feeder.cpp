#include "actors/partitions/trigger_feeder.hpp"

#include "core/answer.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

bool waits_for_older_requests(const TriggerPlan& trigger) { return trigger.type.in_request_order; }

}  // namespace

void TriggerFeeder::feed(const std::string& app, TriggerFeed feed) const {
  feed.source = 2 * apps_.shard();
  if (const ServedAppPtr found = apps_.find(app)) send(*found, std::move(feed));
}

std::shared_ptr<void> TriggerFeeder::hold_for(const ServedVersion& version, Time position) {
  if (!feeds() || std::ranges::none_of(version.handle.plan->triggers, waits_for_older_requests)) {
    return nullptr;
  }
  const VersionPtr own = apps_.find_version(version.stored.number);
  if (!own) return nullptr;
  own->unstarted.insert(position);
  if (own->unstarted.size() == 1) send_holds(*own->app);
  return answer_with(context_.strand.on_loop([this, own, position] { release(own, position); }));
}

void TriggerFeeder::hand_over(const ServedVersion& version, std::shared_ptr<void> hold) const {
  // The question takes the way of the request, behind it.
  context_.node.inspect(version.handle, RequestId{},
                        [hold = std::move(hold)](const RequestActivity&) {});
}

void TriggerFeeder::release(const VersionPtr& version, Time position) {
  version->unstarted.erase(version->unstarted.find(position));
  // One message serves all whose write has just ended.
  if (std::exchange(version->app->follower->owes_holds, true)) return;
  context_.strand.post([this, app = version->app] {
    app->follower->owes_holds = false;
    send_holds(*app);
  });
}

void TriggerFeeder::send_holds(const ServedApp& app) const {
  TriggerFeed feed{.source = 2 * apps_.shard() + 1};
  for (const VersionPtr& version : app.versions) {
    if (version->unstarted.empty()) continue;
    for (const TriggerPlan& trigger : version->handle.plan->triggers) {
      if (!waits_for_older_requests(trigger)) continue;
      Time& hold = feed.holds.try_emplace(trigger.name, never).first->second;
      hold = std::min(hold, *version->unstarted.begin());
    }
  }
  send(app, std::move(feed));
}

void TriggerFeeder::send(const ServedApp& app, TriggerFeed feed) const {
  first_->context_.strand.post(
      [first = first_, number = app.slot->number, feed = std::move(feed)]() mutable {
        const ServedAppPtr home = first->apps_.find(number);
        if (!home || first->context_.phase == ServicePhase::stopped) return;
        first->context_.node.feed(home->name(), std::move(feed));
      });
}

}  // namespace sakia::impl
