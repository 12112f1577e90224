#include "actors/scheduler/router_link.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// A strong writer that takes less would cost its leader more if it ran elsewhere, and conflict
/// more often. So it leaves only after a longer wait.
constexpr Duration short_writer = std::chrono::microseconds{500};
constexpr Duration short_writer_patience = std::chrono::milliseconds{50};

bool ends_invocation(const Event& event) {
  return std::holds_alternative<event::Committed>(event) ||
         std::holds_alternative<event::GaveUp>(event);
}

}  // namespace

void RouterLink::apply(Order order, Time now) {
  if (auto* run = std::get_if<order::Run>(&order)) {
    const Invocation& invocation = *run->invocation;
    if (!is_local(invocation.inputs)) {
      return refer(invocation.key(), invocation.function, std::move(*run));
    }
  } else if (referred_.empty()) {
    // The router has nothing that this could be about.
  } else if (const auto* cancel = std::get_if<order::Cancel>(&order)) {
    release(*cancel);
  } else if (const auto* rerun = std::get_if<order::Rerun>(&order)) {
    if (referred_.contains(rerun->key)) unsent_.emplace_back(*rerun);
  } else if (const auto* permit = std::get_if<order::MayStart>(&order)) {
    if (referred_.contains(permit->key)) unsent_.emplace_back(*permit);
  } else if (const auto* request = std::get_if<event::InspectRequest>(&order)) {
    unsent_.emplace_back(*request);
  } else if (const auto* app = std::get_if<event::InspectApp>(&order)) {
    unsent_.emplace_back(*app);
  }
  dispatcher_.apply(std::move(order), now);
}

void RouterLink::refer(InvocationKey key, FunctionIndex function, Referral referral) {
  referred_[key] = {function, report_count_ + 1};
  unsent_.push_back(std::move(referral));
}

void RouterLink::release(const order::Cancel& cancel) {
  auto next = referred_.lower_bound({cancel.request});
  while (next != referred_.end() && next->first.request == cancel.request) {
    const auto entry = next++;
    if (cancel.function && *cancel.function != entry->second.function) continue;
    unsent_.emplace_back(to_router::Released{entry->first});
    referred_.erase(entry);
  }
}

RouterLink::Referred* RouterLink::find(InvocationKey key, std::uint64_t reports_seen) {
  const auto found = referred_.find(key);
  return found == referred_.end() || found->second.report > reports_seen ? nullptr : &found->second;
}

void RouterLink::apply(RouterCommand command, Time now) {
  ++command_count_;
  RouterCommand::Body& body = command.body;
  if (auto* order = std::get_if<Order>(&body)) {
    apply(std::move(*order), command.reports_seen, now);
  } else if (auto* event = std::get_if<Event>(&body)) {
    apply(std::move(*event), command.reports_seen);
  } else if (const auto* policy = std::get_if<to_scheduler::Policy>(&body)) {
    policy_ = *policy;
  } else if (const auto* overdue = std::get_if<to_scheduler::DequeueOverdue>(&body)) {
    dequeue_overdue(overdue->count, now);
  } else if (auto taken = dispatcher_.take_back(std::get<to_scheduler::Dequeue>(body).key)) {
    unsent_.emplace_back(to_router::Dequeued{std::move(taken), now});
  }
}

void RouterLink::apply(Order order, std::uint64_t reports_seen, Time now) {
  if (const auto* run = std::get_if<order::Run>(&order)) {
    ++load_ordered_;
    const InvocationKey key = run->invocation->key();
    if (key.remote_task == 0 && find(key, reports_seen) == nullptr) return;
  } else if (std::holds_alternative<order::Cancel>(order)) {
    --load_ordered_;
  }
  dispatcher_.apply(std::move(order), now);
}

void RouterLink::apply(Event event, std::uint64_t reports_seen) {
  const InvocationKey key = invocation_of(event);
  Referred* referred = find(key, reports_seen);
  if (referred == nullptr) return;
  if (const auto* continued = std::get_if<event::Continued>(&event)) {
    referred->function = continued->to->function;
  } else if (ends_invocation(event)) {
    referred_.erase(key);
  }
  from_router_.push_back(std::move(event));
}

const Task* RouterLink::longest_waiting(Time now) const {
  if (dispatcher_.queued() == 0) return nullptr;
  return dispatcher_.longest_waiting([this, now](const Task& task) {
    const FunctionPlan& function = plan_->functions[task.function()];
    const bool is_failing = dispatcher_.is_failing();
    if (policy_.keeps(function, *task.invocation, is_failing)) return true;
    return function.writes_strong && policy_.takes_work && !is_failing &&
           dispatcher_.cost_of(task.function()) < short_writer &&
           now - task.queued_at < short_writer_patience;
  });
}

void RouterLink::dequeue_overdue(std::size_t count, Time now) {
  owes_answer_ = true;
  for (; count > 0; --count) {
    const Task* task = longest_waiting(now);
    if (task == nullptr || later(task->queued_at, policy_.forward_after) > now) return;
    const InvocationKey key = task->key();
    const Time queued_at = task->queued_at;
    const to_router::Dequeued dequeued{dispatcher_.take_back(key), queued_at};
    refer(key, dequeued.invocation->function, dequeued);
  }
}

bool RouterLink::has_overflowed(const Commit& commit) const {
  if (store_->budget().overflow->in_blocks == 0) return false;
  return std::ranges::any_of(commit.calls, [this](const auto& call) {
    const auto* sent = std::get_if<Commit::Send>(&call);
    return sent != nullptr && store_->has_overflowed(sent->object->payload());
  });
}

bool RouterLink::divert(Event& event) {
  const InvocationKey key = invocation_of(event);
  if (key.remote_task != 0) {
    unsent_.emplace_back(std::move(event));
    return true;
  }
  const auto* committed = std::get_if<event::Committed>(&event);
  if (committed != nullptr && has_overflowed(committed->commit)) {
    const FunctionIndex function = committed->function;
    refer(key, function, std::move(event));
    return true;
  }
  const auto referred = referred_.find(key);
  if (referred == referred_.end()) return false;
  if (const auto* continued = std::get_if<event::Continued>(&event)) {
    referred->second.function = continued->to->function;
  } else if (ends_invocation(event)) {
    unsent_.emplace_back(to_router::Released{key});
    referred_.erase(referred);
  }
  return false;
}

void RouterLink::dispatch(Time now, bool store_is_tight) {
  // Functions must not fill the room for what overflows faster than PostgreSQL empties it.
  const Quota& overflow = *store_->budget().overflow;
  dispatcher_.hold(policy_.is_overflowing && overflow.taken > overflow.limit / 2);
  dispatcher_.dispatch(now, store_is_tight);
  std::vector<Event>& events = dispatcher_.out.events;
  std::erase_if(events, [this](Event& event) { return divert(event); });
  // These come first: an invocation may have hopped on another node before it came back here.
  events.insert(events.begin(), std::make_move_iterator(from_router_.begin()),
                std::make_move_iterator(from_router_.end()));
  from_router_.clear();
}

std::optional<SchedulerReport> RouterLink::take_report(Time now) {
  constexpr Duration report_interval = std::chrono::milliseconds{1};
  const Task* oldest = longest_waiting(now);
  const Time due = oldest == nullptr ? never : later(oldest->queued_at, policy_.forward_after);
  const bool is_overdue = due <= now;
  overdue_at_ = is_overdue ? never : due;
  if (oldest == nullptr && dispatcher_.queued() > 0 && !plan_->spec.collections.empty()) {
    overdue_at_ = now + short_writer_patience;
  }
  const bool is_urgent = !unsent_.empty() || owes_answer_ || (is_overdue && !told_.overdue_since) ||
                         dispatcher_.is_paused() != told_.is_paused ||
                         dispatcher_.forbids_hops() != told_.forbids_hops ||
                         (!referred_.empty() && dispatcher_.load() != told_.load);
  if (!is_urgent && report_at_ > now) {
    if (report_at_ == never) report_at_ = now + report_interval;
    return std::nullopt;
  }
  report_at_ = never;
  owes_answer_ = false;
  ++report_count_;
  told_ = {.load = dispatcher_.load(),
           .running = dispatcher_.running(),
           .queued = dispatcher_.queued(),
           .is_failing = dispatcher_.is_failing(),
           .is_paused = dispatcher_.is_paused(),
           .forbids_hops = dispatcher_.forbids_hops(),
           .overdue_since = is_overdue ? std::optional{oldest->queued_at} : std::nullopt,
           .commands_seen = command_count_,
           .load_ordered = load_ordered_};
  SchedulerReport report{std::exchange(unsent_, {}), told_};
  if (!plan_->spec.collections.empty()) {
    for (FunctionIndex function = 0; function < plan_->functions.size(); ++function) {
      report.status.costs.push_back(dispatcher_.cost_of(function));
    }
  }
  return report;
}

bool RouterLink::may_run_elsewhere() const {
  return std::ranges::any_of(referred_, [this](const auto& entry) {
    const FunctionSpec& spec = plan_->functions[entry.second.function].spec;
    return spec.is_gated() || spec.side_effects;
  });
}

Time RouterLink::next_timer() const {
  return std::min({dispatcher_.next_timer(), report_at_, overdue_at_});
}

}  // namespace sakia::impl
