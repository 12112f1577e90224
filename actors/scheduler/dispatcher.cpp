#include "actors/scheduler/dispatcher.hpp"

#include "actors/scheduler/activity.hpp"
#include "core/text.hpp"

#include <array>
#include <span>

namespace sakia::impl {
namespace {

/// How long inline chaining may keep an executor from other work.
constexpr Duration time_slice = std::chrono::milliseconds{2};
/// Bounds the cost of one `dispatch` in an app with very many functions.
constexpr std::size_t most_passed_over = 64;

/// Takes the attempt that a report of an end is about.
AssignedAttempt take_ended(ExecutorRecord& executor, std::optional<Ticket> suspended) {
  return suspended ? executor.take_suspended(*suspended) : executor.take_running();
}

}  // namespace

Dispatcher::Dispatcher(std::shared_ptr<const Plan> plan, std::size_t executors, std::uint64_t seed,
                       bool is_service)
    : plan_{std::move(plan)},
      queue_{*plan_},
      autoscaler_{plan_->spec, executors, is_service},
      retries_{*plan_, seed, is_service},
      batches_{*plan_},
      sharing_{*plan_} {
  if (!plan_->spec.collections.empty()) parked_ = std::make_unique<ParkedTasks>(*plan_, out.events);
}

const FunctionSpec& Dispatcher::spec_of(const Task& task) const {
  return plan_->functions[task.function()].spec;
}

// Places.

void Dispatcher::use_cores(std::size_t cores) {
  cores_ = cores;
  fit_to_places();
}

void Dispatcher::join(Time now) {
  autoscaler_.set_joined(now);
  held_.emplace(0);
  apply(PlaceGrant{}, now);
}

void Dispatcher::apply(const PlaceGrant& grant, Time now) {
  now_ = now;
  (held_ ? *held_ : held_.emplace(size())).apply(grant);
  fit_to_places();
}

void Dispatcher::fit_to_places() {
  const std::size_t usable = held_ ? std::max<std::size_t>(places(), 1) : size();
  batches_.use_cores(std::min(cores_, usable));
  sharing_.use_cores(std::min(cores_, usable));
  if (!held_) return;
  sharing_.limit_hosts(usable);
  for (const PoolIndex pool : {native_pool, javascript_pool}) {
    autoscaler_.pool(pool).set_places(usable, now_);
  }
}

void Dispatcher::claim_places() {
  std::size_t busy = 0;
  std::size_t needed = work_waits_ ? queue_.size() : 0;
  for (const auto& [id, executor] : executors_) {
    busy += executor.is_busy() ? 1 : 0;
    needed += executor.is_busy() || executor.live_suspended() > 0 ? 1 : 0;
  }
  if (const auto claim = held_->claim(busy, std::min(needed, size()), now_)) {
    out.claims.push_back(*claim);
  }
  work_waits_ |= held_->held() > held_->usable();  // On another shard.
}

// Orders.

void Dispatcher::apply(Order order, Time now) {
  now_ = now;
  std::visit([this](auto& which) { this->on(which); }, order);
}

void Dispatcher::on(order::Run& run) {
  const auto place = tasks_.try_emplace(tasks_.end(), run.invocation->key());
  Task& task = place->second;
  task.place = place;
  task.invocation = std::move(run.invocation);
  task.queued_at = std::max(now_, run.not_before);
  task.has_rate = spec_of(task).rate.has_value();
  task.attempts = task.invocation->attempts;
  if (task.invocation->is_suspect) sharing_.isolate(std::array{&task});
  if (!parked_ || parked_->admit(task, now_)) enqueue(task);
}

void Dispatcher::enqueue(Task& task) {
  if (task.queued_at > now_) return retries_.delay(task, task.queued_at);
  // A remote task has had its wait on another node.
  const bool is_remote_task = task.key().remote_task != 0;
  // A recursion of child requests that has grown wide goes depth first, and so stops growing.
  constexpr std::size_t wide = 10'000;
  const bool is_deep = queue_.size() > wide && task.invocation->request->parent.depth > 1;
  make_ready(task, is_remote_task || is_deep ? ReadyQueue::Place::front : ReadyQueue::Place::back);
}

void Dispatcher::make_ready(Task& task, ReadyQueue::Place place) {
  if (!task.has_rate) return queue_.push(task, place, now_);
  retries_.hold(task);
  out.events.emplace_back(
      event::WantsStart{task.key(), task.function(), place == ReadyQueue::Place::front});
}

void Dispatcher::on(const order::MayStart& permit) {
  const auto found = tasks_.find(permit.key);
  if (found == tasks_.end() || !RetryPolicy::is_held(found->second)) return;
  retries_.remove(found->second);
  queue_.push(found->second, ReadyQueue::Place::front, now_);
}

InvocationPtr Dispatcher::take_back(InvocationKey key) {
  const auto found = tasks_.find(key);
  if (found == tasks_.end() || !found->second.may_move()) return {};
  Task& task = found->second;
  if (!task.is_linked() && !(parked_ && parked_->is_writer_without_replica(task))) return {};
  InvocationPtr invocation = task.invocation;
  if (task.attempts > 0 || task.suspect_group != 0) {
    Invocation tried = *invocation;
    tried.attempts = task.attempts;
    tried.is_suspect = task.suspect_group != 0;
    invocation = std::make_shared<const Invocation>(std::move(tried));
  }
  erase(task);
  return invocation;
}

void Dispatcher::on(const order::Rerun& rerun) {
  const auto found = tasks_.find(rerun.key);
  if (found != tasks_.end()) add_hedge(found->second);
}

void Dispatcher::add_hedge(Task& task) {
  if (retries_.allow_hedge(task, now_)) queue_.push(task, ReadyQueue::Place::front, now_);
}

void Dispatcher::on(const order::Cancel& cancel) {
  auto task = tasks_.lower_bound({cancel.request, 0, cancel.remote_task});
  while (task != tasks_.end() && task->first.request == cancel.request &&
         task->first.remote_task == cancel.remote_task) {
    Task& candidate = (task++)->second;
    if (!cancel.function || *cancel.function == candidate.function()) erase(candidate);
  }
}

void Dispatcher::on(const order::Restrict& restriction) {
  is_paused_ = restriction.is_paused;
  forbids_hops_ = restriction.forbids_hops;
  autoscaler_.set_standby(restriction.is_standby, now_);
  if (!is_paused_ && !forbids_hops_) return;
  for (auto& [id, executor] : executors_) interrupt(id, executor);
}

void Dispatcher::interrupt(ExecutorId id, ExecutorRecord& executor) {
  if (executor.attempts.empty() || executor.is_stopping) return;
  executor.is_preempted = true;
  out.commands.emplace_back(id, command::Recall{});
  out.commands.emplace_back(id, command::Preempt{executor.attempts.front().ticket});
}

void Dispatcher::replace(ExecutorId id) {
  autoscaler_.pool(pool_of(id)).dismiss(id);
  interrupt(id, executors_[id]);
}

void Dispatcher::on(event::Warm& warm) { autoscaler_.warm(std::move(warm), now_); }

void Dispatcher::on(const event::InspectRequest& inspect) const {
  add_activity(inspect, *plan_, tasks_, executors_, is_paused_);
}

void Dispatcher::on(const event::InspectApp& inspect) const {
  add_activity(*inspect.answer, queue_, retries_, executors_);
}

// Reports and exits.

void Dispatcher::apply(ExecutorId executor, Report report, Time now) {
  now_ = now;
  std::visit([&](auto& which) { on(executor, executors_[executor], which); }, report);
}

void Dispatcher::on(ExecutorId id, ExecutorRecord& executor, const report::Ready& ready) {
  sharing_.on_ready(ready.async_functions);
  start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, ExecutorRecord& executor, report::Continued& continued) {
  AssignedAttempt& attempt = executor.attempts.front();
  if (std::exchange(attempt.holds_place, false)) queue_.vacate(attempt.first_function);
  if (attempt.task == nullptr) return;
  Task& task = *attempt.task;
  out.events.emplace_back(event::Continued{task.function(), continued.invocation, continued.hops});
  out.invocations_done += continued.hops;
  task.invocation = std::move(continued.invocation);
  task.attempts = 1;
  if (executor.is_stopping || executor.is_preempted) return;
  const bool is_due = work_waits_ && now_ - executor.running_since > time_slice;
  if (is_due || is_paused_ || forbids_hops_) {
    executor.is_preempted = true;
    out.commands.emplace_back(id, command::Preempt{attempt.ticket});
  }
}

void Dispatcher::on(ExecutorId /*id*/, ExecutorRecord& executor,
                    const report::Stopping& /*stopping*/) {
  executor.is_stopping = true;
  executor.recall_at = executor.hedge_at = never;
}

void Dispatcher::on(ExecutorId id, ExecutorRecord& executor, report::Returned& returned) {
  if (!returned.ticket) {
    batches_.on_returned(executor.attempts.front().first_function, returned.took);
  } else {
    sharing_.on_returned(executor.suspended().at(*returned.ticket).function, returned.cpu_time);
  }
  if (Task* task =
          end_attempt(id, executor, take_ended(executor, returned.ticket), &returned.commit)) {
    out.events.emplace_back(
        event::Committed{task->key(), task->function(), std::move(returned.commit)});
    ++out.invocations_done;
    if (spec_of(*task).has_auto_timeout) hedges_.on_success(task->function(), returned.took);
    retries_.on_success(*task);
    erase(*task);
  }
  if (!returned.ticket || executor.attempts.empty()) start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, ExecutorRecord& executor, const report::Failed& failed) {
  if (Task* task = end_attempt(id, executor, take_ended(executor, failed.ticket), nullptr)) {
    fail(*task, failed.cause, failed.fatal);
  }
  if (!failed.ticket || executor.attempts.empty()) start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, ExecutorRecord& executor, const report::Recalled& recalled) {
  for (std::size_t i = 0; i < recalled.count; ++i) {
    if (Task* task = detach(id, executor.take_newest())) requeue(*task);
  }
  executor.recall_at = never;
  if (!executor.attempts.empty()) return;
  executor.is_stalled = true;
  start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, ExecutorRecord& executor, const report::Suspended& suspended) {
  batches_.on_suspended(executor.attempts.front().first_function, suspended.took);
  hedges_.on_suspended(id, executor);
  sharing_.on_suspended(suspended.function);
  executor.computes = sharing_.computes(suspended.function);
  executor.suspend_running(suspended.function, sharing_.limit_of(suspended.function));
  start_next(id, executor);
}

void Dispatcher::on(ExecutorId /*id*/, ExecutorRecord& executor,
                    const report::Responsive& /*responsive*/) {
  executor.is_stalled = false;
}

void Dispatcher::on(ExecutorId /*id*/, ExecutorRecord& executor,
                    const report::Draining& /*draining*/) {
  executor.is_draining = true;
}

void Dispatcher::on_exit(ExecutorId id, const ExecutorExit& exit, Time now) {
  now_ = now;
  ExecutorRecord& executor = executors_[id];
  if (!executor.is_dismissed) ++out.lost_executors;
  std::vector<Task*> suspects;
  const auto requeue_suspects = [this](std::span<Task* const> tasks) {
    sharing_.isolate(tasks);
    for (Task* task : tasks) requeue(*task);
  };
  // From the back, so that they keep their order at the front of the queue.
  while (!executor.attempts.empty() || !executor.suspended().empty()) {
    const bool is_suspended = executor.attempts.empty();
    const AssignedAttempt attempt = executor.take_newest();
    Task* task = detach(id, attempt);
    if (task == nullptr) continue;
    const ExecutorExit::Role role = exit.role_of(attempt.ticket);
    if (retries_.is_charged(*task, role)) {
      fail(*task, exit.cause_of(attempt.ticket), false);
      continue;
    }
    if (role != ExecutorExit::Role::suspect) {
      requeue(*task);
      continue;
    }
    queue_.remove(*task);  // A hedged attempt of it may wait there.
    // One that was running is the likeliest culprit, so it gets a group to itself.
    is_suspended ? suspects.push_back(task) : requeue_suspects({&task, 1});
  }
  requeue_suspects(suspects);
  executors_.erase(id);
  if (autoscaler_.on_exit(id, exit.cause, now_)) fail_all(pool_of(id), exit.cause);
}

Task* Dispatcher::end_attempt(ExecutorId id, ExecutorRecord& executor,
                              const AssignedAttempt& attempt, Commit* commit) {
  autoscaler_.on_attempt_ended(id, executor);
  Task* task = detach(id, attempt);
  if (task == nullptr || !attempt.views) return task;
  return parked_->accept(*task, *attempt.views, commit) ? task : nullptr;
}

Task* Dispatcher::detach(ExecutorId id, const AssignedAttempt& attempt) {
  if (attempt.holds_place) queue_.vacate(attempt.first_function);
  if (attempt.task != nullptr) {
    auto& executors = attempt.task->executors;
    executors.erase(std::ranges::find(executors, id, &Task::Assigned::executor));
  }
  return attempt.task;
}

void Dispatcher::requeue(Task& task) {
  --task.attempts;
  if (!task.is_linked()) make_ready(task, ReadyQueue::Place::front);
}

void Dispatcher::fail(Task& task, const std::string& cause, bool is_fatal) {
  ++out.failed_attempts;
  auto [retries, text] = retries_.on_failure(task, cause, is_fatal, now_);
  if (!retries) return give_up(task, std::move(text));
  out.retries.push_back({std::move(text), task.invocation->request->id, spec_of(task).name});
}

void Dispatcher::fail_all(PoolIndex pool, const std::string& cause) {
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    Task& task = (next++)->second;
    // A remote task goes back to its owner shard, which has other workers.
    if (task.key().remote_task != 0 && task.attempts == task.invocation->attempts) continue;
    if (queue_.pool_of(task) != pool) continue;
    give_up(task, "function " + quote(spec_of(task).name) +
                      " cannot run, because no executor starts: " + cause);
  }
}

void Dispatcher::give_up(Task& task, std::string error) {
  out.events.emplace_back(event::GaveUp{task.invocation, std::move(error)});
  erase(task);
}

void Dispatcher::erase(Task& task) {
  queue_.remove(task);
  retries_.remove(task);
  if (task.read_ticket) parked_->remove(task);
  for (const auto& [id, ticket] : task.executors) {
    ExecutorRecord& executor = executors_.at(id);
    executor.cancel(ticket);
    if (!executor.is_stopping) out.commands.emplace_back(id, command::Cancel{ticket});
  }
  tasks_.erase(task.place);
}

// Handing out work.

void Dispatcher::dispatch(Time now, bool store_is_tight) {
  now_ = now;
  run_timers();
  dismiss_spares();
  Autoscaler::Demands demands{};
  const auto is_busy = [](const auto& entry) { return entry.second.is_busy(); };
  const auto is_host = [](const auto& entry) { return !entry.second.suspended().empty(); };
  std::size_t busy = queue_.size() > 0 ? std::ranges::count_if(executors_, is_busy) : 0;
  const bool is_shared = queue_.size() > 0 && std::ranges::any_of(executors_, is_host);
  std::size_t passed_over = 0;
  work_waits_ = false;
  host_at_ = never;
  queue_.open_all();
  while (Task* task = is_paused_ || is_held_ ? nullptr : queue_.next(now_, store_is_tight)) {
    if (const auto id = find_executor(*task, busy, is_shared, demands)) {
      hand_out(*id, *task, busy++, store_is_tight);
      continue;
    }
    work_waits_ = true;
    if (task->suspect_group != 0) {
      queue_.close(*task);
    } else if (is_shared) {
      // Another function may fit where this one does not.
      if (++passed_over == most_passed_over) break;
      queue_.close(*task);
    } else if (busy < places_for(*task)) {
      queue_.close(queue_.pool_of(*task));
    } else {
      break;
    }
  }
  autoscaler_.grow(demands, now_, out.spawns);
  if (held_) claim_places();
}

std::optional<ExecutorId> Dispatcher::find_executor(const Task& task, std::size_t busy,
                                                    bool is_shared, Autoscaler::Demands& demands) {
  const PoolIndex index = queue_.pool_of(task);
  ExecutorPool& pool = autoscaler_.pool(index);
  const std::size_t places = places_for(task);
  const std::size_t free = places - std::min(busy, places);
  const SharingPolicy::Choice choice = is_shared || task.suspect_group != 0
                                           ? sharing_.choose(task, executors_, pool, index, places)
                                           : SharingPolicy::Choice{free, free};
  if (const auto idle = choice.idle_places > 0 ? pool.take(task.is_hedge) : std::nullopt) {
    return idle;
  }
  const std::size_t wanted = std::min(choice.wanted, task.is_hedge ? 1 : queue_.size_for(index));
  if (wanted > demands.at(index).count) demands.at(index) = {wanted, task.queued_at};
  if (choice.host_from <= now_) return choice.host;
  host_at_ = std::min(host_at_, choice.host_from);
  return std::nullopt;
}

void Dispatcher::run_timers() {
  if (parked_) {
    for (Task* task : parked_->take_admitted(tasks_, now_)) {
      if (task->executors.empty() && !task->is_linked() && !task->backoff) enqueue(*task);
    }
  }
  while (Task* task = retries_.take_due(now_)) make_ready(*task, ReadyQueue::Place::front);
  for (auto& [id, executor] : executors_) {
    if (executor.recall_at > now_) continue;
    executor.recall_at = never;
    out.commands.emplace_back(id, command::Recall{});
    batches_.on_recall(executor.attempts.front().first_function, now_ - executor.running_since);
  }
  for (Task* task : hedges_.take_late(executors_, now_)) add_hedge(*task);
}

void Dispatcher::dismiss_spares() {
  for (const PoolIndex pool : {native_pool, javascript_pool}) {
    for (const ExecutorId id : autoscaler_.pool(pool).shrink(now_)) {
      ExecutorRecord& executor = executors_.at(id);
      executor.is_dismissed = executor.is_stopping = true;
      out.commands.emplace_back(id, command::Stop{});
    }
  }
}

void Dispatcher::hand_out(ExecutorId id, Task& first, std::size_t busy, bool store_is_tight) {
  ExecutorRecord& executor = executors_.at(id);
  executor.suspect_group = first.suspect_group;
  command::Assign assign;
  BatchPolicy::Batch batch = batches_.begin(queue_.size(), busy);
  for (Task* task = &first; task != nullptr && queue_.pool_of(*task) == pool_of(id) &&
                            sharing_.may_follow(executor, *task) && batches_.add(batch, *task);
       task = queue_.next(now_, store_is_tight)) {
    retries_.on_start(*task);
    queue_.take(*task, now_);
    queue_.occupy(task->function());
    task->executors.push_back({id, ++executor.last_ticket});
    auto views = parked_ ? parked_->views(*task, now_) : nullptr;
    executor.attempts.push_back({executor.last_ticket, task->function(), true, task, views});
    assign.assignments.push_back(
        {executor.last_ticket, task->invocation, ++task->attempts, std::move(views)});
    if (!forbids_hops_) continue;
    Invocation bound = *task->invocation;
    bound.hop_budget = 0;
    assign.assignments.back().invocation = std::make_shared<const Invocation>(std::move(bound));
  }
  out.commands.emplace_back(id, std::move(assign));
  if (!executor.is_stopping) executor.recall_at = now_ + BatchPolicy::recall_time;
  start_next(id, executor);
}

void Dispatcher::start_next(ExecutorId id, ExecutorRecord& executor) {
  executor.hedge_at = never;
  executor.awaits_warm = false;
  if (executor.is_stopping) return;
  // Even the first may not begin, if a suspended attempt is computing.
  const bool is_host = !executor.suspended().empty();
  if (executor.attempts.size() <= (is_host ? 0U : 1U)) executor.recall_at = never;
  executor.is_stalled &= is_host;
  if (executor.attempts.empty()) {
    if (!is_host && !executor.is_draining) autoscaler_.pool(pool_of(id)).put(id, now_);
    return;
  }
  executor.running_since = now_;
  executor.is_preempted = false;
  const Task* task = executor.running();
  if (task == nullptr) return;
  const FunctionPlan& function = plan_->functions[task->function()];
  if (function.spec.has_auto_timeout) executor.hedge_at = hedges_.late_at(task->function(), now_);
  if (!function.watchers.empty() || function.spec.rate) {
    out.events.emplace_back(event::Started{task->key(), task->function()});
  }
}

std::size_t Dispatcher::running() const {
  std::size_t count = 0;
  for (const auto& [id, executor] : executors_) {
    count += executor.live_suspended() + (executor.running() != nullptr ? 1 : 0);
  }
  return count;
}

std::size_t Dispatcher::load() const {
  std::size_t load = tasks_.size() - retries_.delayed().size();
  for (const auto& [id, executor] : executors_) {
    if (executor.live_suspended() == 0) continue;
    // A hedged task has two attempts.
    load -= std::min(load, executor.live_suspended());
    if (executor.running() == nullptr && (executor.is_busy() || executor.computes)) ++load;
  }
  return load;
}

Time Dispatcher::next_timer() const {
  Time next =
      std::min({next_retry(), autoscaler_.next_timer(), hedges_.next_timer(), host_at_,
                parked_ ? parked_->next_timer() : never, held_ ? held_->next_timer() : never});
  for (const auto& [id, executor] : executors_) {
    next = std::min({next, executor.recall_at, executor.hedge_at});
  }
  return next;
}

}  // namespace sakia::impl
