#include "server/cluster/ownership_controller.hpp"

#include "actors/partitions/traffic_meter.hpp"
#include "actors/service/owned_app.hpp"
#include "core/log.hpp"
#include "net/run_on.hpp"
#include "server/cluster/app_listing.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {

OwnershipController::OwnershipController(Service& service, Membership& membership,
                                         NodeDirectory& directory, AppStores& stores)
    : service_{service}, membership_{membership}, directory_{directory}, stores_{stores} {}

OwnershipController::~OwnershipController() { strand_.wait(stop()); }

OwnershipController::Progress OwnershipController::step(const ClusterView& view, bool is_new_view,
                                                        const LeaseTerm& lease,
                                                        std::optional<Duration> urgent_at) {
  Progress progress;
  run_on(service_.node().loop(), [&] {
    const bool has_changed = directory_.take_change() || is_new_view || urgent_at;
    const bool is_at_rest = !has_changed && policy_.is_at_rest(uptime(), lease);
    if (!is_at_rest) show_followers(view);
    progress.pause = step_partitions(view, lease, urgent_at.has_value());
    const bool is_renewed = std::exchange(lease_end_, lease.valid_until()) != lease.valid_until();
    if (is_at_rest) {
      if (is_renewed) vouch_for_all();
      return;
    }
    const std::set<std::string> followed = partitions_.followed();
    progress.pause =
        std::min(progress.pause,
                 policy_.step({uptime(), view, lease, directory_.wanted(), urgent_at, followed}));
    for (OwnershipPolicy::Action& action : policy_.take_actions()) {
      std::visit([&](auto& what) { carry_out(action.app, std::move(what)); }, action.what);
    }
    progress.is_idle = policy_.is_idle() && followed.empty();
  });
  return progress;
}

void OwnershipController::vouch_for_all() {
  for (const auto& [app, owned] : apps_) owned->vouch(lease_end_);
}

void OwnershipController::show_followers(const ClusterView& view) {
  for (const auto& [app, owned] : apps_) {
    std::map<PartitionId, NodeId> claims;
    for (const FollowerClaim* claim : view.followers_of(app)) {
      claims[claim->partition] = NodeId{claim->incarnation};
    }
    owned->see_followers(claims);
  }
}

Duration OwnershipController::step_partitions(const ClusterView& view, const LeaseTerm& lease,
                                              bool is_draining) {
  std::set<std::string> busy = service_.traffic().take_busy();
  std::erase_if(busy, [this](const std::string& app) { return policy_.has_claim(app); });
  return partitions_.step({uptime(), view, lease, std::move(busy), is_draining});
}

OwnedAppState OwnershipController::state(const std::string& app) const {
  return apps_.at(app)->state();
}

Duration OwnershipController::longest_call(const std::string& app) const {
  return apps_.at(app)->longest_call();
}

void OwnershipController::carry_out(const std::string& app, OwnershipPolicy::Take /*take*/) {
  tasks_.start(app, "take", take(app));
}

void OwnershipController::carry_out(const std::string& app, OwnershipPolicy::Vouch vouch) {
  apps_.at(app)->vouch(vouch.until);
}

void OwnershipController::carry_out(const std::string& app, OwnershipPolicy::Confirm /*confirm*/) {
  apps_.at(app)->confirm(std::bind_front(&OwnershipPolicy::on_confirmed, &policy_, app, uptime()));
}

void OwnershipController::carry_out(const std::string& app, OwnershipPolicy::Publish publish) {
  tasks_.start(app, "list", this->publish(app, std::move(publish)));
}

void OwnershipController::carry_out(const std::string& app, OwnershipPolicy::SetLeaving set) {
  apps_.at(app)->set_leaving(set.is_leaving);
}

void OwnershipController::carry_out(const std::string& app, const OwnershipPolicy::Close& close) {
  if (!close.loss.empty()) log(LogLevel::warn, "dropping the app: " + close.loss, {app});
  if (close.is_hand_over) log(LogLevel::info, "handing the app over", {app});
  // Only this node can tell whether a failover since its last write has lost any.
  if (close.is_hand_over) apps_.at(app)->confirm([](bool) {});
  apps_.at(app)->close(close.is_hand_over);
}

void OwnershipController::carry_out(const std::string& app, OwnershipPolicy::Release release) {
  tasks_.start(app, "release", this->release(app, release));
}

void OwnershipController::on_failed(const std::string& app, const std::string& trouble) {
  policy_.on_failed(app, uptime());
  if (!tasks_.is_stopping()) directory_.disappoint(app, trouble);
}

Async<> OwnershipController::take(std::string app) {
  const TurnQueue::Turn held = co_await take_turns_.take();
  const auto on_store_lost = [this, app](const std::string& why) {
    log(LogLevel::warn, why, {app});
    strand_.post([this, app] {
      policy_.on_store_lost(app);
      directory_.on_change();
    });
  };
  bool is_new = false;
  Revision epoch = 0;
  Duration opened_at{};
  std::unique_ptr<DurableStore> writer;
  std::set<PartitionId> others;
  co_await call_out(takers_, [&] {
    const AppOwner owner = membership_.claim(app);
    if (!owner.is(self_)) return;
    epoch = owner.epoch;
    const AwaitView await_view =
        std::bind_front(&NodeDirectory::await_view, &directory_, std::cref(tasks_.is_stopping()));
    const auto view = await_view([&](const ClusterView& seen) { return seen.revision >= epoch; });
    is_new = !view->apps.contains(app);
    auto opened = open_writer(app, epoch, on_store_lost);
    opened_at = uptime();
    // It is listed before anything is stored, so that whatever is stored gets an owner.
    if (is_new || view->apps.at(app).empty())
      list_new_app(membership_, await_view, app, epoch, *opened);
    // A partition that is in neither takes no terms of a former home, and so has no requests.
    others = stores_.partitions(app);
    for (const FollowerClaim* claim : view->followers_of(app)) others.insert(claim->partition);
    writer = std::move(opened);
  });
  if (!writer) {
    policy_.on_failed(app, uptime());
    co_return;
  }
  std::unique_ptr<OwnedApp> loading = service_.new_owned_app();
  co_await loading->take_over(app, stores_.epoch_of(epoch), std::move(writer), std::move(others),
                              takers_);
  OwnedApp& owned = *(apps_[app] = std::move(loading));
  policy_.on_taken(app, epoch, opened_at);
  tasks_.forget_trouble(app);
  const OwnedAppState state = owned.state();
  if (tasks_.is_stopping()) {
    owned.close();
  } else if (!state.versions.empty()) {
    log(LogLevel::info, "took the app over, with " + std::to_string(state.requests) + " requests",
        {app});
  } else if (state.is_empty && !is_new) {
    log(LogLevel::warn, "PostgreSQL has nothing of the app, so it is no longer deployed", {app});
  }
}

std::unique_ptr<DurableStore> OwnershipController::open_writer(
    const std::string& app, Revision epoch, std::function<void(const std::string&)> on_lost) try {
  const auto view = directory_.view();
  const auto listed = view->apps.find(app);
  const bool is_deployed = listed != view->apps.end() && !listed->second.empty();
  auto writer = stores_.open_writer(app, epoch, std::move(on_lost), is_deployed);
  directory_.set_stop_reason(app, {});
  return writer;
} catch (const AppStopped& error) {
  directory_.set_stop_reason(app, error.what());
  throw;
}

Async<> OwnershipController::release(std::string app, OwnershipPolicy::Release order) {
  if (apps_.contains(app)) {
    co_await apps_.at(app)->leave(releasers_);
    apps_.erase(app);
  }
  if (order.is_empty) {
    co_await call_out(releasers_, [&] {
      if (stores_.erase_remains(app, order.epoch)) membership_.unlist_app(app, order.epoch);
    });
    policy_.on_erased(app);
  }
  co_await call_out(releasers_, [&] { membership_.release(app, order.epoch); });
  policy_.on_released(app);
  tasks_.forget_trouble(app);
}

Async<> OwnershipController::publish(std::string app, OwnershipPolicy::Publish order) {
  try {
    co_await call_out(releasers_,
                      [&] { membership_.list_app(app, order.epoch, order.versions, order.facts); });
  } catch (const std::exception& error) {
    log(LogLevel::debug, std::string{"cannot list its versions: "} + error.what(), {app});
  }
  policy_.on_published(app, order.epoch);
}

Async<> OwnershipController::call_out(ThreadPool& pool, Strand::Job work) {
  return strand_.run(pool, [this, work = std::move(work)] {
    if (tasks_.is_stopping()) throw Error{"the node is stopping"};
    work();
  });
}

Async<> OwnershipController::stop() {
  for (const auto& entry : apps_) entry.second->close();
  tasks_.begin_stop();
  co_await partitions_.stop();
  co_await tasks_.until_idle();
  for (const auto& entry : apps_) co_await entry.second->leave(releasers_);
  apps_.clear();
}

}  // namespace sakia::impl
