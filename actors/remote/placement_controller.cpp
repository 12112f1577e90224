#include "actors/remote/placement_controller.hpp"

#include "actors/remote/local_call_handler.hpp"
#include "core/log.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration step_pause = std::chrono::milliseconds{100};
constexpr Duration flat_pause = std::chrono::seconds{1};
/// A new version or coordinator does not wait half an epoch for its first layout.
constexpr Duration first_plan_delay = std::chrono::seconds{2};

}  // namespace

Director::Director(Outpost& outpost, Keeper& keeper, Branches& branches, std::uint64_t deployment)
    : outpost_{outpost},
      post_{outpost.post},
      keeper_{keeper},
      branches_{branches},
      steward_{keeper.steward_of(outpost.app.id)},
      deployment_{deployment},
      self_{post_.options.cluster.self},
      leaders_(outpost.app.plan->spec.collections.size(), self_) {}

Director::~Director() {
  post_.options.cluster.signposts->remove(*booth_);
  steward_->deposit().borrowers -= counted_borrowers_;
}

void Director::on(NodeId from, const message::Demand& demand) {
  for (const auto& [function, arrived, succeeded, failed] : demand.calls) {
    if (!periods_.empty() && arrived > 0) periods_.back().calls[{from, function}] += arrived;
    if (succeeded + failed > 0)
      steward_->deposit().on_ends(deployment_, function, succeeded, failed);
  }
  times_[from] = demand.times;
}

void Director::on(NodeId from, const message::Returned& returned) {
  const auto found = borrowers_.find(from);
  if (found != borrowers_.end() && found->second.number == returned.number) on_down(from);
}

void Director::on(NodeId from, const message::Start& start) {
  const auto answer = [this, life = std::weak_ptr{life_}, from,
                       errand = start.errand](const std::string& error) {
    if (!life.expired()) outpost_.send(from, message::Accepted{errand, error});
  };
  steward_->deposit().start(start.call, [post = post_.options.post, answer](std::string error) {
    post(keep::Job{[answer, error = std::move(error)] { answer(error); }});
  });
}

void Director::on_down(NodeId peer) {
  borrowers_.erase(peer);
  times_.erase(peer);
  note_borrowers();
}

void Director::note_borrowers() {
  steward_->deposit().borrowers += borrowers_.size() - counted_borrowers_;
  counted_borrowers_ = borrowers_.size();
  keeper_.set_lent(outpost_.app.id, !borrowers_.empty());
}

std::optional<HomeId> Director::home_for(const Checkpoint& checkpoint) {
  bool stays = false;
  for (const Checkpoint::Call& call : checkpoint.calls) {
    const auto function = booth_->functions.find(call.function);
    if (!function) continue;
    const Footprint& needs = outpost_.footprint(*function);
    stays = stays || (!needs.collections.empty() && post_.takes_work && post_.has_tree());
    if (needs.strong_written.empty()) continue;
    const NodeId leader = leaders_[*needs.strong_written.begin()];
    for (const auto& [home, node] : branches_.homes()) {
      if (node == leader) return home;
    }
    return HomeId::own;
  }
  return stays ? std::optional{HomeId::own} : std::nullopt;
}

std::vector<NodeId> Director::able_nodes(const std::set<NodeId>& leaving) const {
  std::vector<NodeId> nodes{self_};
  for (const auto& [home, node] : branches_.homes()) {
    if (!leaving.contains(node)) nodes.push_back(node);
  }
  return nodes;
}

void Director::advance(Time now, const std::set<NodeId>& leaving, const Dispatcher* dispatcher) {
  if (now < next_step_) return;
  const bool has_tree = post_.has_tree();
  next_step_ = now + (has_tree ? step_pause : flat_pause);
  // A put into a running request comes to the coordinator, which must know of that.
  const bool can_lend = !outpost_.has_one_home &&
                        std::ranges::none_of(outpost_.app.plan->buckets, &BucketPlan::is_external);
  // Even one that serves no calls may have writes from when it did, to send over its link.
  if (has_tree) branches_.grow_everywhere();
  const bool is_steady = has_tree && steward_->deposit().lendable() == deployment_;
  if (is_steady != std::exchange(is_steady_, is_steady)) {
    steward_->unassign(can_lend ? outpost_.app.plan->spec.collections
                                : std::vector<CollectionSpec>{});
  }
  if (!is_steady || !can_lend) {
    if (std::exchange(next_plan_, never) == never) return;
    periods_.clear();
    post_.options.cluster.signposts->remove(*booth_);
    for (const auto& [node, borrower] : borrowers_) tell(node, {});
    return;
  }
  if (next_plan_ == never) {
    next_plan_ = now + std::min(first_plan_delay, post_.options.cluster.placer->epoch() / 2);
    periods_.push_back({now});
    const std::size_t count = booth_->tallies.size();
    post_.options.cluster.signposts->set(
        {booth_, std::vector<NodeId>(count), std::vector<bool>(count)});
  }
  on(self_, take_demand(*booth_, dispatcher));
  const std::vector<NodeId> nodes = able_nodes(leaving);
  if (now >= next_plan_ && !planned_.valid()) plan(now, nodes);
  if (planned_.valid() && planned_.wait_for(Duration{}) == std::future_status::ready) {
    try {
      layout_ = planned_.get();
    } catch (const std::exception& error) {
      log(LogLevel::warn, std::string{"its collections stay where they are: "} + error.what(),
          {outpost_.app.plan->spec.name});
    }
  }
  carry_out(nodes);
}

void Director::plan(Time now, std::vector<NodeId> nodes) {
  Placer& placer = *post_.options.cluster.placer;
  const Plan& app = *outpost_.app.plan;
  Observation seen{outpost_.app.plan, std::move(nodes)};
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
    seen.sizes.push_back(steward_->vault()->find(collection.name)->stable.bytes());
  }
  planned_ = placer.place(std::move(seen));
  next_plan_ = now + placer.epoch() / 2;
  periods_.push_back({now});
  if (periods_.size() > 2) periods_.pop_front();
}

bool Director::can_run(NodeId node, FunctionIndex entry, const std::vector<NodeId>& nodes) {
  const Footprint& needs = outpost_.footprint(entry);
  const auto is_there = [&](CollectionIndex index) {
    return steward_->is_live_at(outpost_.app.plan->spec.collections[index].name, node);
  };
  return std::ranges::count(nodes, node) > 0 && std::ranges::all_of(needs.collections, is_there);
}

NodeId Director::target_of(Origin origin, const std::vector<NodeId>& nodes) {
  const auto [node, entry] = origin;
  NodeId target = self_;
  if (const auto& written = outpost_.footprint(entry).strong_written; !written.empty()) {
    // They all change over at once, or the lead would go back and forth.
    target = leaders_[*written.begin()];
  } else if (const auto route = layout_.routes.find(origin); route != layout_.routes.end()) {
    target = route->second;
    const auto borrower = borrowers_.find(node);
    const bool had_one = borrower != borrowers_.end() && !borrower->second.targets.empty();
    if (!can_run(target, entry, nodes) && had_one) target = borrower->second.targets[entry];
  }
  return target != self_ && can_run(target, entry, nodes) ? target : NodeId{};
}

void Director::carry_out(const std::vector<NodeId>& nodes) {
  const auto& collections = outpost_.app.plan->spec.collections;
  for (CollectionIndex index = 0; index < layout_.places.size(); ++index) {
    const auto& [holders, meant] = layout_.places[index];
    const auto can_lead = [&](NodeId node) {
      return std::ranges::count(nodes, node) > 0 &&
             steward_->is_live_at(collections[index].name, node);
    };
    NodeId& leader = leaders_[index];
    if (can_lead(meant)) leader = meant;
    if (!can_lead(leader)) leader = self_;
    steward_->assign(collections[index].name, holders, leader);
  }
  for (const NodeId node : std::span{nodes}.subspan(1)) {
    std::vector<NodeId> targets(booth_->tallies.size());
    for (FunctionIndex entry = 0; entry < targets.size(); ++entry) {
      targets[entry] = target_of({node, entry}, nodes);
    }
    tell(node, std::move(targets));
  }
}

void Director::tell(NodeId node, std::vector<NodeId> targets) {
  Borrower& borrower = borrowers_[node];
  if (borrower.targets == targets) return;
  borrower = {post_.draw(), std::move(targets)};
  outpost_.send(node, message::Routes{borrower.number, borrower.targets});
  note_borrowers();
}

}  // namespace sakia::impl
