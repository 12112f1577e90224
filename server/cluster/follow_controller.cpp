#include "server/cluster/follow_controller.hpp"

#include "actors/service/owned_app.hpp"
#include "core/log.hpp"

#include <utility>

namespace sakia::impl {

FollowController::FollowController(Service& service, Membership& membership,
                                   NodeDirectory& directory, AppStores& stores)
    : service_{service},
      membership_{membership},
      directory_{directory},
      stores_{stores},
      policy_{directory.self(), [this](const std::string& app) { return apps_.at(app)->state(); }} {
}

FollowController::~FollowController() = default;

Duration FollowController::step(const FollowPolicy::Situation& situation) {
  const Duration pause = policy_.step(situation);
  for (FollowPolicy::Action& action : policy_.take_actions()) {
    std::visit([&](auto& what) { carry_out(action.app, std::move(what)); }, action.what);
  }
  return pause;
}

void FollowController::carry_out(const std::string& app, FollowPolicy::Follow /*follow*/) {
  tasks_.start(app, "follow", follow(app));
}

void FollowController::carry_out(const std::string& app, FollowPolicy::Vouch vouch) {
  apps_.at(app)->vouch(vouch.until);
}

void FollowController::carry_out(const std::string& app, FollowPolicy::Confirm /*confirm*/) {
  OwnedApp& owned = *apps_.at(app);
  owned.confirm(
      std::bind_front(&FollowPolicy::on_confirmed, &policy_, owned.partition(), uptime()));
}

void FollowController::carry_out(const std::string& app, FollowPolicy::Leave /*leave*/) {
  apps_.at(app)->set_leaving(true);
}

void FollowController::carry_out(const std::string& app, const FollowPolicy::Close& close) {
  OwnedApp& owned = *apps_.at(app);
  if (!close.loss.empty()) {
    log(LogLevel::warn, "dropping the app's partition: " + close.loss, {app});
  } else {
    log(LogLevel::info, "no longer following the app", {app});
    // Only this node can tell whether a failover since its last write has lost any.
    if (!owned.state().is_empty) owned.confirm([](bool) {});
  }
  owned.close();
}

void FollowController::carry_out(const std::string& app, FollowPolicy::Release release) {
  tasks_.start(app, "stop following", this->release(app, release.partition));
}

Async<> FollowController::follow(std::string app) {
  const PartitionId partition = new_partition(directory_.salted_name_of(app));
  const auto on_store_lost = [this, partition](const std::string& /*why*/) {
    strand_.post([this, partition] {
      policy_.on_store_lost(partition);
      directory_.on_change();
    });
  };
  std::uint64_t least_epoch = 0;
  AppStores::OpenPartition opened;
  co_await strand_.run(pool_, [&] {
    least_epoch = claim(app, partition);
    opened = stores_.open_partition(app, partition, on_store_lost);
    // So whoever finds the claim gone finds the partition in PostgreSQL.
    if (membership_.lease().standing(uptime()) != LeaseTerm::Standing::held) {
      throw Error{"the node's lease may have ended"};
    }
  });
  if (tasks_.is_stopping()) throw Error{"the node is stopping"};
  OwnedApp& owned = *(apps_[app] = service_.new_owned_app());
  owned.follow(app, opened.app, partition, least_epoch, std::move(opened.writer));
  policy_.on_opened(app, partition, uptime());
  tasks_.forget_trouble(app);
}

std::uint64_t FollowController::claim(const std::string& app, PartitionId partition) {
  if (tasks_.is_stopping()) throw Error{"the node is stopping"};
  const Revision claimed = membership_.claim_partition(app, partition);
  const auto view = directory_.await_view(
      tasks_.is_stopping(), [&](const ClusterView& seen) { return seen.revision >= claimed; });
  // A home that came before the claim may not know of it yet, and so could not wait out the terms
  // of an earlier one.
  const auto owner = view->owners.find(app);
  return stores_.epoch_of(owner != view->owners.end() ? owner->second.epoch : view->revision);
}

Async<> FollowController::release(std::string app, PartitionId partition) {
  if (apps_.contains(app)) {
    co_await apps_.at(app)->leave(pool_);
    apps_.erase(app);
  }
  co_await strand_.run(pool_, [&] {
    if (!tasks_.is_stopping()) membership_.release_partition(app, partition);
  });
  policy_.on_released(app, uptime());
}

Async<> FollowController::stop() {
  for (const auto& entry : apps_) entry.second->close();
  tasks_.begin_stop();
  co_await tasks_.until_idle();
  for (const auto& entry : apps_) co_await entry.second->leave(pool_);
  apps_.clear();
}

}  // namespace sakia::impl
