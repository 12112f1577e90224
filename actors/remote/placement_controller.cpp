#include "actors/remote/placement_controller.hpp"

#include "actors/remote/local_call_handler.hpp"
#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration step_pause = std::chrono::milliseconds{100};
/// A new version or coordinator does not wait half an epoch for its first layout.
constexpr Duration first_plan_delay = std::chrono::seconds{2};

}  // namespace

PlacementController::PlacementController(VersionContext& context,
                                         CheckpointCoordinator& checkpoint_coordinator,
                                         RemoteShardManager& shard_manager,
                                         std::uint64_t deployment)
    : context_{context},
      outbox_{context.outbox},
      checkpoint_coordinator_{checkpoint_coordinator},
      shard_manager_{shard_manager},
      replication_{checkpoint_coordinator.replication_of(context.app.id)},
      deployment_{deployment},
      self_{outbox_.options.cluster.self},
      leaders_(context.app.plan->spec.collections.size(), self_) {}

PlacementController::~PlacementController() {
  outbox_.options.cluster.routing_tables->remove(*endpoint_);
  replication_->catalog().delegates -= counted_delegates_;
}

void PlacementController::on(NodeId from, const message::Demand& demand) {
  for (const auto& [function, arrived, succeeded, failed] : demand.calls) {
    if (!periods_.empty() && arrived > 0) periods_.back().calls[{from, function}] += arrived;
    if (succeeded + failed > 0)
      replication_->catalog().on_ends(deployment_, function, succeeded, failed);
  }
  times_[from] = demand.times;
}

void PlacementController::on(NodeId from, const message::Returned& returned) {
  const auto found = delegates_.find(from);
  if (found != delegates_.end() && found->second.number == returned.number) on_down(from);
}

void PlacementController::on(NodeId from, const message::Start& start) {
  const auto answer = [this, life = std::weak_ptr{life_}, from,
                       task_id = start.task_id](const std::string& error) {
    if (!life.expired()) context_.send(from, message::Accepted{task_id, error});
  };
  replication_->catalog().start(
      start.call, [post = outbox_.options.post, answer](std::string error) {
        post(to_coordinator::Job{[answer, error = std::move(error)] { answer(error); }});
      });
}

void PlacementController::on_down(NodeId peer) {
  delegates_.erase(peer);
  times_.erase(peer);
  count_delegates();
}

void PlacementController::count_delegates() {
  replication_->catalog().delegates += delegates_.size() - counted_delegates_;
  counted_delegates_ = delegates_.size();
  checkpoint_coordinator_.set_served_elsewhere(context_.app.id, !delegates_.empty());
}

std::optional<OwnerId> PlacementController::owner_for(const Checkpoint& checkpoint) {
  bool stays = false;
  for (const Checkpoint::Call& call : checkpoint.calls) {
    const auto function = endpoint_->functions.find(call.function);
    if (!function) continue;
    const Footprint& needs = context_.footprint(*function);
    stays = stays || (!needs.collections.empty() && outbox_.takes_work && outbox_.has_tree());
    if (needs.strong_written.empty()) continue;
    const NodeId leader = leaders_[*needs.strong_written.begin()];
    for (const auto& [owner, node] : shard_manager_.owners()) {
      if (node == leader) return owner;
    }
    return OwnerId::own;
  }
  return stays ? std::optional{OwnerId::own} : std::nullopt;
}

std::vector<NodeId> PlacementController::able_nodes(const std::set<NodeId>& leaving) const {
  std::vector<NodeId> nodes{self_};
  for (const auto& [owner, node] : shard_manager_.owners()) {
    if (!leaving.contains(node)) nodes.push_back(node);
  }
  return nodes;
}

void PlacementController::advance(Time now, const std::set<NodeId>& leaving) {
  if (now < next_step_) return;
  const bool has_tree = outbox_.has_tree();
  next_step_ = now + step_pause;
  // A put into a running request comes to the coordinator, which must know of that.
  const bool can_lend = !context_.has_one_owner &&
                        std::ranges::none_of(context_.app.plan->buckets, &BucketPlan::is_external);
  // Even one that serves no calls may have writes from when it did, to send over its link.
  if (has_tree) shard_manager_.grow_everywhere();
  const bool is_steady = has_tree && replication_->catalog().delegable_version() == deployment_;
  if (is_steady != std::exchange(is_steady_, is_steady)) {
    replication_->unassign(can_lend ? context_.app.plan->spec.collections
                                    : std::vector<CollectionSpec>{});
  }
  if (!is_steady || !can_lend) {
    if (std::exchange(next_plan_, never) == never) return;
    periods_.clear();
    outbox_.options.cluster.routing_tables->remove(*endpoint_);
    for (const auto& [node, delegate] : delegates_) tell(node, {});
    return;
  }
  if (next_plan_ == never) {
    next_plan_ = now + std::min(first_plan_delay, outbox_.options.cluster.placer->epoch() / 2);
    periods_.push_back({now});
    const std::size_t count = endpoint_->tallies.size();
    outbox_.options.cluster.routing_tables->set(
        {endpoint_, std::vector<NodeId>(count), std::vector<bool>(count)});
  }
  on(self_, take_demand(*endpoint_, context_.scheduler.status()));
  const std::vector<NodeId> nodes = able_nodes(leaving);
  if (now >= next_plan_ && !planned_.valid()) plan(now, nodes);
  if (planned_.valid() && planned_.wait_for(Duration{}) == std::future_status::ready) {
    try {
      layout_ = planned_.get();
    } catch (const std::exception& error) {
      log(LogLevel::warn, std::string{"its collections stay where they are: "} + error.what(),
          {context_.app.plan->spec.name});
    }
  }
  carry_out(nodes);
}

void PlacementController::plan(Time now, std::vector<NodeId> nodes) {
  Placer& placer = *outbox_.options.cluster.placer;
  const Plan& app = *context_.app.plan;
  Observation seen{context_.app.plan, std::move(nodes)};
  const std::chrono::duration<double> span = now - periods_.front().begun_at;
  for (const Period& period : periods_) {
    for (const auto& [origin, count] : period.calls) {
      seen.rates[origin] += static_cast<double>(count) / span.count();
    }
  }
  seen.times.resize(app.functions.size());
  for (const auto& [node, times] : times_) {
    for (std::size_t i = 0; i < times.size(); ++i)
      seen.times.at(i) = std::max(seen.times[i], times[i]);
  }
  for (const CollectionSpec& collection : app.spec.collections) {
    seen.sizes.push_back(replication_->replica_store()->find(collection.name)->stable.bytes());
  }
  planned_ = placer.place(std::move(seen));
  next_plan_ = now + placer.epoch() / 2;
  periods_.push_back({now});
  if (periods_.size() > 2) periods_.pop_front();
}

bool PlacementController::can_run(NodeId node, FunctionIndex entry,
                                  const std::vector<NodeId>& nodes) {
  const Footprint& needs = context_.footprint(entry);
  const auto is_there = [&](CollectionIndex index) {
    return replication_->is_live_at(context_.app.plan->spec.collections[index].name, node);
  };
  return std::ranges::count(nodes, node) > 0 && std::ranges::all_of(needs.collections, is_there);
}

NodeId PlacementController::target_of(Origin origin, const std::vector<NodeId>& nodes) {
  const auto [node, entry] = origin;
  NodeId target = self_;
  if (const auto& written = context_.footprint(entry).strong_written; !written.empty()) {
    // They all change over at once, or the lead would go back and forth.
    target = leaders_[*written.begin()];
  } else if (const auto route = layout_.routes.find(origin); route != layout_.routes.end()) {
    target = route->second;
    const auto delegate = delegates_.find(node);
    const bool had_one = delegate != delegates_.end() && !delegate->second.targets.empty();
    if (!can_run(target, entry, nodes) && had_one) target = delegate->second.targets[entry];
  }
  return target != self_ && can_run(target, entry, nodes) ? target : NodeId{};
}

void PlacementController::carry_out(const std::vector<NodeId>& nodes) {
  const auto& collections = context_.app.plan->spec.collections;
  for (CollectionIndex index = 0; index < layout_.places.size(); ++index) {
    const auto& [holders, meant] = layout_.places[index];
    const auto can_lead = [&](NodeId node) {
      return std::ranges::count(nodes, node) > 0 &&
             replication_->is_live_at(collections[index].name, node);
    };
    NodeId& leader = leaders_[index];
    if (can_lead(meant)) leader = meant;
    if (!can_lead(leader)) leader = self_;
    replication_->assign(collections[index].name, holders, leader);
  }
  for (const NodeId node : std::span{nodes}.subspan(1)) {
    std::vector<NodeId> targets(endpoint_->tallies.size());
    for (FunctionIndex entry = 0; entry < targets.size(); ++entry) {
      targets[entry] = target_of({node, entry}, nodes);
    }
    tell(node, std::move(targets));
  }
}

void PlacementController::tell(NodeId node, std::vector<NodeId> targets) {
  Delegate& delegate = delegates_[node];
  if (delegate.targets == targets) return;
  delegate = {outbox_.draw(), std::move(targets)};
  context_.send(node, message::Routes{delegate.number, delegate.targets});
  count_delegates();
}

}  // namespace sakia::impl
