#include "actors/remote/local_call_handler.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr Duration demand_pause = std::chrono::milliseconds{200};
/// While it waits for its last edge requests to end.
constexpr Duration closing_pause = std::chrono::milliseconds{10};

}  // namespace

message::Demand take_demand(LocalEndpoint& endpoint, const SchedulerStatus& scheduler) {
  message::Demand demand;
  for (FunctionIndex index = 0; index < endpoint.tallies.size(); ++index) {
    LocalEndpoint::Tally& tally = endpoint.tallies[index];
    const message::Demand::Function one{index, tally.arrived.exchange(0),
                                        tally.succeeded.exchange(0), tally.failed.exchange(0)};
    if (one.arrived + one.succeeded + one.failed > 0) demand.calls.push_back(one);
  }
  demand.times = scheduler.costs;
  return demand;
}

LocalCallHandler::LocalCallHandler(VersionContext& context,
                                   ReplicationTransport& replication_transport, NodeId coordinator,
                                   message::Open open)
    : context_{context},
      outbox_{context.outbox},
      replication_transport_{replication_transport},
      coordinator_{coordinator},
      open_{std::move(open)} {}

void LocalCallHandler::post(std::vector<NodeId> targets, std::vector<bool> is_served) {
  outbox_.options.cluster.routing_tables->set(
      {endpoint_, std::move(targets), std::move(is_served)});
  is_posted_ = true;
  report_at_ = std::min(report_at_, outbox_.now() + demand_pause);
}

void LocalCallHandler::withdraw() {
  outbox_.options.cluster.routing_tables->remove(*endpoint_);
  is_posted_ = false;
}

void LocalCallHandler::on(const message::Routes& routes) {
  to_return_.reset();
  if (!routes.targets.empty()) {
    if (outbox_.takes_work) post(routes.targets, std::vector<bool>(routes.targets.size(), true));
    return;
  }
  withdraw();
  to_return_ = routes.number;
  report_at_ = outbox_.now();
}

bool LocalCallHandler::become_orphan() {
  starts_.clear();
  if (!is_posted_ || !outbox_.takes_work) return false;
  const Plan& plan = *context_.app.plan;
  std::vector<NodeId> targets(plan.functions.size());
  std::vector<bool> is_served(plan.functions.size());
  for (FunctionIndex entry = 0; entry < targets.size(); ++entry) {
    const Footprint& needs = context_.footprint(entry);
    is_served[entry] =
        needs.strong.empty() && !needs.crosses &&
        std::ranges::all_of(needs.collections, [&](CollectionIndex index) {
          return context_.app.access->replica_store()->find(plan.spec.collections[index].name);
        });
    if (is_served[entry]) targets[entry] = outbox_.options.cluster.self;
  }
  is_orphan_ = std::ranges::count(is_served, true) > 0;
  if (is_orphan_) post(std::move(targets), std::move(is_served));
  return is_orphan_;
}

void LocalCallHandler::begin(CheckpointPtr first, std::shared_ptr<Outcome> outcome) {
  if (is_orphan_) {
    // It may have been let in before the node was cut off.
    const auto sign = outbox_.options.cluster.routing_tables->find(open_.code.app);
    const FunctionIndex entry = context_.app.plan->function_named(first->calls.at(0).function);
    if (!sign || sign->endpoint != endpoint_ || !sign->is_served[entry]) return;
  }
  edge_requests_[first->request] = std::move(outcome);
  unsent_.emplace_back(event::StartRequest{std::move(first)});
}

void LocalCallHandler::begin(to_coordinator::StoreCall start) {
  if (is_orphan_) return;
  const RemoteTaskId task_id{outbox_.draw()};
  starts_[task_id] = std::move(start.answer);
  context_.send(coordinator_, message::Start{task_id, std::move(start.call)});
}

void LocalCallHandler::on(const message::Accepted& accepted) {
  if (const auto asked = starts_.extract(accepted.task_id)) *asked.mapped() = accepted.error;
}

void LocalCallHandler::add_events(std::vector<Event>& events) {
  for (Event& event : std::exchange(unsent_, {})) {
    if (const auto* resume = std::get_if<event::StartRequest>(&event)) {
      edge_requests_.at(resume->checkpoint->request)->loss = Outcome::Loss::cut_off;
    }
    events.push_back(std::move(event));
  }
  const auto is_stored = [](const Event& one) {
    return std::holds_alternative<event::Stored>(one);
  };
  if ((storing_.empty() && storing_parents_.empty()) || std::ranges::none_of(events, is_stored)) {
    return;
  }
  for (const CheckpointPtr& parent : std::exchange(storing_parents_, {})) start_children(parent);
  for (Ended& ended : std::exchange(storing_, {})) answer(std::move(ended));
}

ChildCaller LocalCallHandler::caller() {
  const auto answer = [this, life = std::weak_ptr{life_}](event::ChildResult result) {
    if (life.expired()) return;
    unsent_.emplace_back(std::move(result));
    context_.activate();
    outbox_.wake();
  };
  return {.app = open_.code.app, .store = context_.app.store, .answer = answer, .is_at_edge = true};
}

void LocalCallHandler::start_children(const CheckpointPtr& checkpoint) {
  if (outbox_.recorder == nullptr || !edge_requests_.contains(checkpoint->request)) return;
  std::deque<CheckpointPtr>& waiting = fetching_parents_[checkpoint->request];
  waiting.push_back(checkpoint);
  if (waiting.size() == 1) start_fetched_children(checkpoint->request);
}

void LocalCallHandler::start_fetched_children(RequestId request) {
  const auto on_fetched = [this, life = std::weak_ptr{life_},
                           request](ObjectDirectory::Fetched fetched) {
    if (life.expired() || !fetching_parents_.contains(request)) return;
    const auto* local = std::get_if<0>(&fetched);
    if (local == nullptr) return context_.lose(std::get<FetchFailure>(fetched), {request});
    CheckpointPtr& first = fetching_parents_.at(request).front();
    auto here = std::make_shared<Checkpoint>(*first);
    for (std::size_t i = 0; i < local->size(); ++i) here->children[i].input = (*local)[i];
    first = std::move(here);
    start_fetched_children(request);
  };
  for (auto& waiting = fetching_parents_.at(request); !waiting.empty(); waiting.pop_front()) {
    std::vector<ObjectPtr> inputs;
    for (const ChildCall& call : waiting.front()->children) inputs.push_back(call.input);
    if (!is_local(inputs)) return context_.object_directory.fetch(std::move(inputs), on_fetched);
    parents_[request].tell(*outbox_.recorder, *waiting.front(), caller());
  }
  fetching_parents_.erase(request);
}

void LocalCallHandler::abandon_children() {
  for (const auto& [request, handover] : std::exchange(parents_, {})) {
    outbox_.recorder->abandon_children(request);
  }
}

void LocalCallHandler::answer(Ended ended) {
  Outcome& outcome = ended.outcome;
  fetching_parents_.erase(outcome.request);
  last_passed_calls_.erase(outcome.request);
  if (parents_.erase(outcome.request) > 0) outbox_.recorder->abandon_children(outcome.request);
  auto answer = std::move(edge_requests_.extract(outcome.request).mapped());
  if (is_local(outcome.replies)) return void(*answer = std::move(outcome));
  std::vector<ObjectPtr> replies = std::exchange(outcome.replies, {});
  context_.object_directory.fetch(std::move(replies),
                                  [answer, outcome](ObjectDirectory::Fetched fetched) mutable {
                                    auto* local = std::get_if<0>(&fetched);
                                    if (local == nullptr) return;
                                    outcome.replies = std::move(*local);
                                    *answer = std::move(outcome);
                                  });
}

void LocalCallHandler::sift(std::vector<News>& news) {
  if (edge_requests_.empty()) return;
  std::erase_if(news, [&](News& item) {
    if (auto* ended = std::get_if<Ended>(&item);
        ended && edge_requests_.contains(ended->outcome.request)) {
      answer(std::move(*ended));
      return true;
    }
    auto* commit_batch = std::get_if<std::shared_ptr<news::CommitBatch>>(&item);
    return commit_batch != nullptr && keep_here(**commit_batch);
  });
}

void LocalCallHandler::pass_on(std::vector<DetachedCall> calls, Changes& changes) {
  for (DetachedCall& one : calls) {
    std::uint64_t& last = last_passed_calls_[one.parent.request];
    if (one.call.number <= last) continue;
    last = one.call.number;
    changes.edge_calls.push_back(std::move(one));
  }
}

bool LocalCallHandler::keep_here(news::CommitBatch& commit_batch) {
  Changes& changes = commit_batch.changes;
  std::erase_if(changes.checkpoints, [&](const CheckpointPtr& one) {
    if (!edge_requests_.contains(one->request)) return false;
    if (!one->children.empty()) storing_parents_.push_back(one);
    pass_on(detached_calls(one.get()), changes);
    return true;
  });
  std::erase_if(changes.ended, [&](Ended& ended) {
    if (!edge_requests_.contains(ended.outcome.request)) return false;
    pass_on(std::exchange(ended.unstarted, {}), changes);
    storing_.push_back(std::move(ended));
    return true;
  });
  if (!changes.checkpoints.empty() || !changes.ended.empty() || !changes.persisted.empty() ||
      !changes.new_outbox_entries.empty() || !changes.fired.empty() || !commit_batch.puts.empty() ||
      !changes.edge_calls.empty() || !changes.sink_objects.empty() ||
      std::ranges::any_of(changes.edits, &Edits::is_strong) ||
      (!changes.edits.empty() && !replication_transport_.has_room())) {
    if (is_orphan_ && !context_.loss) context_.loss = {"a request needs its coordinator"};
    if (is_orphan_) outbox_.defer([] {});  // Losses are taken at the start of a turn.
    return is_orphan_;
  }
  if (changes.edits.empty()) {
    unsent_.emplace_back(event::Stored{});
    return true;
  }
  const auto then = [this, life = std::weak_ptr{life_},
                     replica_store = context_.app.access->replica_store(),
                     edits = changes.edits](const std::string& error) {
    for (const Edits& each : edits) {
      if (error.empty()) replica_store->merge(each);
    }
    if (life.expired()) return;
    context_.activate();
    if (error.empty()) return void(unsent_.emplace_back(event::Stored{}));
    if (!context_.loss) context_.loss = {"this node cannot store writes: " + error};
  };
  replication_transport_.store(open_, std::move(changes.edits), then);
  return true;
}

void LocalCallHandler::lose() {
  life_ = std::make_shared<int>();
  unsent_.clear();
  storing_.clear();
  storing_parents_.clear();
  fetching_parents_.clear();
  last_passed_calls_.clear();
  abandon_children();
  edge_requests_.clear();
}

void LocalCallHandler::advance(Time now) {
  if (is_posted_ && !outbox_.takes_work) withdraw();
  if (now < report_at_) return;
  if (is_orphan_) {
    const auto sign = outbox_.options.cluster.routing_tables->find(open_.code.app);
    if (now >= give_up_at_ || !sign || sign->endpoint != endpoint_) withdraw();
    report_at_ = now + demand_pause;
    return;
  }
  message::Demand demand = take_demand(*endpoint_, context_.scheduler.status());
  if (!demand.calls.empty()) context_.send(coordinator_, std::move(demand));
  if (to_return_ && is_idle()) {
    context_.send(coordinator_, message::Returned{*to_return_});
    to_return_.reset();
  }
  report_at_ = is_posted_ ? now + demand_pause : never;
  if (to_return_) report_at_ = now + closing_pause;
}

}  // namespace sakia::impl
