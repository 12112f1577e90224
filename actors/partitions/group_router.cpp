#include "actors/partitions/group_router.hpp"

#include "actors/partitions/plan_slots.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

SlotSet slots_of_input(AdmittedInput& input) {
  const ServedVersion& version = *input.terms().version;
  if (version.serial_use == SerialUse::none) return {};
  if (version.serial_use == SerialUse::anywhere) return SlotSet{}.set();
  const Plan& plan = *version.handle.plan;
  const CallOptions& options = input.terms().options;
  if (options.bucket) return slots_of_put(plan, *options.bucket, input.objects());
  return slots_of_call(plan, options.entry.empty() ? plan.spec.entry : options.entry,
                       input.objects());
}

bool is_for_first_shard(const AdmittedInput::Terms& call) {
  const Plan& plan = *call.version->handle.plan;
  if (!call.version->app->follower) return false;
  // The first shard would learn too late that such a put has woken up.
  const auto keeps_order = [](const TriggerPlan& one) { return one.type.in_request_order; };
  if (call.options.delay > Duration{} && std::ranges::any_of(plan.triggers, keeps_order))
    return true;
  return !call.options.entry.empty() &&
         plan.spec.functions[plan.function_named(call.options.entry)].max_concurrency;
}

}  // namespace

GroupRouter::GroupRouter(const ServiceContext& context, const AppTable& apps, SlotExchange& slots,
                         GroupRouter* first, Start start)
    : context_{context},
      apps_{apps},
      slots_{slots},
      shards_{first != nullptr ? first->shards_ : std::make_shared<std::vector<GroupRouter*>>()},
      start_{std::move(start)} {
  shards_->push_back(this);
}

std::shared_ptr<SlotUse> GroupRouter::use_slots(const ServedVersion& version,
                                                const Checkpoint& checkpoint) {
  const std::shared_ptr<AppGroups>& groups = version.app->groups;
  if (!groups || version.serial_use == SerialUse::none) return nullptr;
  return std::make_shared<SlotUse>(groups->usage,
                                   version.serial_use == SerialUse::anywhere
                                       ? SlotSet{}.set()
                                       : slots_of_checkpoint(*version.handle.plan, checkpoint));
}

bool GroupRouter::may_lead(AdmittedInput& input) {
  return input.terms().version->app->groups || is_for_first_shard(input.terms());
}

std::optional<RequestId> GroupRouter::call(AdmittedInput input, Reply<RequestResult> reply,
                                           OnRunning on_running) {
  const SlotSet slots = slots_of_input(input);
  const bool must_go_first = is_for_first_shard(input.terms());
  if (slots.none() && !must_go_first) return start_(std::move(input), std::move(reply));
  const auto call = std::make_shared<Call>(
      Call{std::move(input), std::move(reply), std::move(on_running), slots});
  if (!must_go_first) return lead(call);
  hand_over(call, 0);
  return std::nullopt;
}

SlotHolder GroupRouter::next_stop(const ServedApp& app, Call& call) {
  const CallOptions& options = call.input.terms().options;
  // A delayed put takes its place later, when its slot may be closed.
  if (options.delay > Duration{} || call.slots.all()) return {};
  const AppGroups& groups = *app.groups;
  const SlotHolder holder =
      (groups.held ? groups.held->terms().table : groups.ledger->table()).holder_of(call.slots);
  if (groups.held && holder == groups.held->self()) {
    return app.takes_calls() && !app.storage->is_leaving ? holder : SlotHolder{};
  }
  const bool is_on_this_node = holder.partition == PartitionId{} && !app.storage->is_follower;
  const bool may_go = is_on_this_node || options.detour == Detour::anywhere;
  return may_go && !call.has_tried_holder ? holder : SlotHolder{};
}

std::optional<RequestId> GroupRouter::lead(const CallPtr& call) {
  const ServedAppPtr app = call->input.terms().version->app;
  const SlotHolder stop = next_stop(*app, *call);
  const auto& held = app->groups->held;
  if (stop == (held ? held->self() : SlotHolder{})) {
    const auto start = [this, call] {
      return start_(std::move(call->input), std::move(call->reply));
    };
    if (reserve(call->input, call->slots)) return start();
    wait(app, call->slots, [call, start] {
      if (const auto id = start(); id && call->on_running) call->on_running(*id);
    });
  } else if (stop.partition == PartitionId{} && !app->storage->is_follower) {
    call->has_tried_holder = call->has_tried_holder || stop != SlotHolder{};
    hand_over(call, stop.shard);
  } else {
    Refusal moved = app_has_moved(app->name());
    moved.holder = stop.node;
    call->reply(std::move(moved));
  }
  return std::nullopt;
}

void GroupRouter::hand_over(const CallPtr& call, std::uint32_t shard) {
  VersionPtr pin = std::move(call->input.terms().version);
  const AppNumber app = pin->app->slot->number;
  const std::uint64_t version = pin->stored.number;
  if (!std::exchange(call->has_left_origin, true)) {
    // These belong to this shard, and so move back here with the answer. Until then the pin keeps
    // the version, also at the home.
    struct Caller {
      Reply<RequestResult> reply;
      OnRunning on_running;
      VersionPtr pin;
    };
    const auto caller = std::make_shared<Caller>(
        Caller{std::move(call->reply), std::move(call->on_running), std::move(pin)});
    call->on_running = context_.strand.on_loop([caller](RequestId id) {
      if (caller->on_running) caller->on_running(id);
    });
    call->reply = [&strand = context_.strand, caller](Answer<RequestResult> answer) {
      strand.post([caller, answer = std::move(answer)]() mutable {
        std::exchange(*caller, {}).reply(std::move(answer));
      });
    };
  }
  GroupRouter* to = shards_->at(shard);
  to->context_.strand.post([to, call, app, version] { to->receive(call, app, version); });
}

void GroupRouter::receive(const CallPtr& call, AppNumber number, std::uint64_t version) {
  const ServedAppPtr app = apps_.find(number);
  VersionPtr found = app ? app->pin_of(version) : nullptr;
  if (!found && app && shard_ == 0) found = apps_.find_version(version);
  if (!found && shard_ != 0) {
    GroupRouter* first = shards_->front();
    return first->context_.strand.post([=] { first->receive(call, number, version); });
  }
  if (!found) return call->reply(Refusal{Refusal::Kind::unavailable, "the app has just gone"});
  call->input.terms().version = std::move(found);
  const auto id =
      call->slots.none() ? start_(std::move(call->input), std::move(call->reply)) : lead(call);
  if (id) call->on_running(*id);
}

void GroupRouter::take_here(AdmittedInput input, std::function<void(AdmittedInput)> start) {
  const ServedAppPtr app = input.terms().version->app;
  const SlotSet slots = app->groups ? slots_of_input(input) : SlotSet{};
  if (slots.none() || reserve(input, slots)) return start(std::move(input));
  wait(app, slots, [held = std::make_shared<AdmittedInput>(std::move(input)), start] {
    start(std::move(*held));
  });
}

bool GroupRouter::reserve(AdmittedInput& input, const SlotSet& slots) {
  const ServedAppPtr& app = input.terms().version->app;
  AppGroups& groups = *app->groups;
  input.terms().slot_use = std::make_shared<SlotUse>(groups.usage, slots);
  if (!groups.ledger) return true;
  if (!groups.ledger->are_closed(slots)) return false;
  if (!slots.all() && groups.ledger->would_lend(slots)) slots_.exchange_soon(app);
  return true;
}

void GroupRouter::wait(const ServedAppPtr& app, const SlotSet& slots, std::function<void()> start) {
  const auto [waiting, is_first] = waiting_.try_emplace(app.get());
  waiting->second.push_back({slots, std::move(start)});
  slots_.request_exchange(app);
  if (is_first) watch(app);
}

void GroupRouter::watch(const ServedAppPtr& app) {
  context_.strand.after(limits::exchange_pause, [this, app] {
    on_closed(app);
    waiting_.at(app.get()).empty() ? void(waiting_.erase(app.get())) : watch(app);
  });
}

void GroupRouter::on_closed(const ServedAppPtr& app) {
  const auto found = waiting_.find(app.get());
  if (found == waiting_.end()) return;
  const bool is_over = app->is_gone() || context_.phase >= ServicePhase::drained;
  std::vector<Waiting> ready;
  for (Waiting& one : std::exchange(found->second, {})) {
    const bool may_start = is_over || app->groups->ledger->are_closed(one.slots);
    may_start ? ready.push_back(std::move(one)) : found->second.push_back(std::move(one));
  }
  for (const Waiting& one : ready) one.start();
}

}  // namespace sakia::impl
