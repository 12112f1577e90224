#include "actors/remote/local_call_handler.hpp"

#include "actors/scheduler/dispatcher.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration demand_pause = std::chrono::milliseconds{200};
/// While it waits for its last visits to end.
constexpr Duration closing_pause = std::chrono::milliseconds{10};

}  // namespace

message::Demand take_demand(Booth& booth, const Dispatcher* dispatcher) {
  message::Demand demand;
  for (FunctionIndex index = 0; index < booth.tallies.size(); ++index) {
    Booth::Tally& tally = booth.tallies[index];
    const message::Demand::Function one{index, tally.arrived.exchange(0),
                                        tally.succeeded.exchange(0), tally.failed.exchange(0)};
    if (one.arrived + one.succeeded + one.failed > 0) demand.calls.push_back(one);
    if (dispatcher != nullptr) demand.times.push_back(dispatcher->cost_of(index));
  }
  return demand;
}

Outlet::Outlet(Outpost& outpost, Vaults& vaults, NodeId coordinator, message::Open open)
    : outpost_{outpost},
      post_{outpost.post},
      vaults_{vaults},
      coordinator_{coordinator},
      open_{std::move(open)} {}

void Outlet::post(std::vector<NodeId> targets, std::vector<bool> is_served) {
  post_.options.cluster.signposts->set({booth_, std::move(targets), std::move(is_served)});
  is_posted_ = true;
  report_at_ = std::min(report_at_, post_.now() + demand_pause);
}

void Outlet::withdraw() {
  post_.options.cluster.signposts->remove(*booth_);
  is_posted_ = false;
}

void Outlet::on(const message::Routes& routes) {
  to_return_.reset();
  if (!routes.targets.empty()) {
    if (post_.takes_work) post(routes.targets, std::vector<bool>(routes.targets.size(), true));
    return;
  }
  withdraw();
  to_return_ = routes.number;
  report_at_ = post_.now();
}

bool Outlet::become_orphan() {
  starts_.clear();
  if (!is_posted_ || !post_.takes_work) return false;
  const Plan& plan = *outpost_.app.plan;
  std::vector<NodeId> targets(plan.functions.size());
  std::vector<bool> is_served(plan.functions.size());
  for (FunctionIndex entry = 0; entry < targets.size(); ++entry) {
    const Footprint& needs = outpost_.footprint(entry);
    is_served[entry] = needs.strong.empty() && !needs.crosses &&
                       std::ranges::all_of(needs.collections, [&](CollectionIndex index) {
                         return outpost_.app.access->vault->find(plan.spec.collections[index].name);
                       });
    if (is_served[entry]) targets[entry] = post_.options.cluster.self;
  }
  is_orphan_ = std::ranges::count(is_served, true) > 0;
  if (is_orphan_) post(std::move(targets), std::move(is_served));
  return is_orphan_;
}

void Outlet::begin(keep::Visit visit) {
  if (is_orphan_) {
    // It may have been let in before the node was cut off.
    const auto sign = post_.options.cluster.signposts->find(open_.code.app);
    const FunctionIndex entry =
        outpost_.app.plan->function_named(visit.first->calls.at(0).function);
    if (!sign || sign->booth != booth_ || !sign->is_served[entry]) return;
  }
  visits_[visit.first->request] = std::move(visit.answer);
  unsent_.emplace_back(event::Resume{std::move(visit.first)});
}

void Outlet::begin(keep::Start start) {
  if (is_orphan_) return;
  const Errand errand{post_.draw()};
  starts_[errand] = std::move(start.answer);
  outpost_.send(coordinator_, message::Start{errand, std::move(start.call)});
}

void Outlet::on(const message::Accepted& accepted) {
  if (const auto asked = starts_.extract(accepted.errand)) *asked.mapped() = accepted.error;
}

void Outlet::add_events(std::vector<Event>& events) {
  for (Event& event : std::exchange(unsent_, {})) {
    if (const auto* resume = std::get_if<event::Resume>(&event)) {
      visits_.at(resume->checkpoint->request)->has_begun = true;
    }
    events.push_back(std::move(event));
  }
  const auto is_stored = [](const Event& one) {
    return std::holds_alternative<event::Stored>(one);
  };
  if (storing_.empty() || std::ranges::none_of(events, is_stored)) return;
  for (Outcome& outcome : std::exchange(storing_, {})) answer(std::move(outcome));
}

void Outlet::answer(Outcome outcome) {
  auto visited = std::move(visits_.extract(outcome.request).mapped());
  if (Catalog::is_local(outcome.replies)) return void(visited->outcome = std::move(outcome));
  std::vector<ObjectPtr> replies = std::exchange(outcome.replies, {});
  outpost_.catalog.fetch(std::move(replies), [visited, outcome](Catalog::Fetched fetched) mutable {
    auto* local = std::get_if<0>(&fetched);
    if (local == nullptr) return;
    outcome.replies = std::move(*local);
    visited->outcome = std::move(outcome);
  });
}

void Outlet::sift(std::vector<News>& news) {
  if (visits_.empty()) return;
  std::erase_if(news, [&](News& item) {
    if (auto* ended = std::get_if<Ended>(&item);
        ended && visits_.contains(ended->outcome.request)) {
      answer(std::move(ended->outcome));
      return true;
    }
    auto* cut = std::get_if<std::shared_ptr<news::Cut>>(&item);
    return cut != nullptr && keep_here(**cut);
  });
}

bool Outlet::keep_here(news::Cut& cut) {
  Changes& changes = cut.changes;
  std::erase_if(changes.checkpoints, [&](auto& one) { return visits_.contains(one->request); });
  std::erase_if(changes.ended, [&](Ended& ended) {
    if (!visits_.contains(ended.outcome.request)) return false;
    storing_.push_back(std::move(ended.outcome));
    return true;
  });
  if (!changes.checkpoints.empty() || !changes.ended.empty() || !changes.persisted.empty() ||
      !changes.new_parcels.empty() || !changes.fired.empty() || !cut.puts.empty() ||
      std::ranges::any_of(changes.edits, &Edits::is_strong) ||
      (!changes.edits.empty() && !vaults_.has_room())) {
    if (is_orphan_ && !outpost_.loss) outpost_.loss = {"a request needs its coordinator"};
    if (is_orphan_) post_.defer([] {});  // Losses are taken at the start of a turn.
    return is_orphan_;
  }
  if (changes.edits.empty()) {
    unsent_.emplace_back(event::Stored{});
    return true;
  }
  const auto then = [this, life = std::weak_ptr{life_}, vault = outpost_.app.access->vault,
                     edits = changes.edits](const std::string& error) {
    for (const Edits& each : edits) {
      if (error.empty()) vault->merge(each);
    }
    if (life.expired()) return;
    if (error.empty()) return void(unsent_.emplace_back(event::Stored{}));
    if (!outpost_.loss) outpost_.loss = {"this node cannot store writes: " + error};
  };
  vaults_.store(open_, std::move(changes.edits), then);
  return true;
}

void Outlet::lose() {
  life_ = std::make_shared<int>();
  unsent_.clear();
  storing_.clear();
  visits_.clear();
}

void Outlet::advance(Time now, const Dispatcher* dispatcher) {
  if (is_posted_ && !post_.takes_work) withdraw();
  if (now < report_at_) return;
  if (is_orphan_) {
    const auto sign = post_.options.cluster.signposts->find(open_.code.app);
    if (now >= give_up_at_ || !sign || sign->booth != booth_) withdraw();
    report_at_ = now + demand_pause;
    return;
  }
  message::Demand demand = take_demand(*booth_, dispatcher);
  if (!demand.calls.empty()) outpost_.send(coordinator_, std::move(demand));
  if (to_return_ && is_idle()) {
    outpost_.send(coordinator_, message::Returned{*to_return_});
    to_return_.reset();
  }
  report_at_ = is_posted_ ? now + demand_pause : never;
  if (to_return_) report_at_ = now + closing_pause;
}

}  // namespace sakia::impl
