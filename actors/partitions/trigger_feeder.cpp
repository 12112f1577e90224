#include "actors/partitions/trigger_feeder.hpp"

#include "actors/coordinator/request_reach.hpp"
#include "core/answer.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

std::vector<TriggerIndex> triggers_that_wait_for(const Plan& plan, const Checkpoint& first) {
  std::vector<TriggerIndex> triggers;
  for (TriggerIndex i = 0; i < plan.triggers.size(); ++i) {
    const TriggerPlan& trigger = plan.triggers[i];
    if (trigger.type.in_request_order && may_send_to(plan, first, trigger.bucket)) {
      triggers.push_back(i);
    }
  }
  return triggers;
}

}  // namespace

void TriggerFeeder::feed(const std::string& app, TriggerFeed feed) const {
  feed.source = 2 * apps_.shard();
  if (const ServedAppPtr found = apps_.find(app)) send(*found, std::move(feed));
}

std::shared_ptr<void> TriggerFeeder::hold_for(const ServedVersion& version,
                                              const Checkpoint& first) {
  if (!feeds()) return nullptr;
  const std::vector<TriggerIndex> triggers = triggers_that_wait_for(*version.handle.plan, first);
  if (triggers.empty()) return nullptr;
  const VersionPtr own = apps_.find_version(version.stored.number);
  if (!own) return nullptr;
  const Time position = first.begun_at;
  bool is_news = false;
  for (const TriggerIndex trigger : triggers) {
    std::multiset<Time>& positions = own->unstarted[trigger];
    is_news = is_news || positions.empty();
    positions.insert(position);
  }
  if (is_news) send_holds(*own->app);
  return answer_with(context_.strand.on_loop(
      [this, own, triggers, position] { release(own, triggers, position); }));
}

void TriggerFeeder::hand_over(const ServedVersion& version, std::shared_ptr<void> hold) const {
  // The question takes the way of the request, behind it.
  context_.node.inspect(version.handle, RequestId{},
                        [hold = std::move(hold)](const RequestActivity&) {});
}

void TriggerFeeder::release(const VersionPtr& version, const std::vector<TriggerIndex>& triggers,
                            Time position) {
  for (const TriggerIndex trigger : triggers) {
    std::multiset<Time>& positions = version->unstarted.at(trigger);
    positions.erase(positions.find(position));
  }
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
    for (const auto& [trigger, positions] : version->unstarted) {
      if (positions.empty()) continue;
      const std::string& name = version->handle.plan->triggers[trigger].name;
      Time& hold = feed.holds.try_emplace(name, never).first->second;
      hold = std::min(hold, *positions.begin());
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
