#include "actors/scheduler/dispatcher.hpp"

#include "core/limits.hpp"
#include "core/text.hpp"
#include "core/units.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t batch_size = 256;
/// A batch that takes this long was misjudged, and its rest is taken back.
constexpr Duration recall_time = 1ms;
/// How long hops in place may keep an executor from other work.
constexpr Duration time_slice = 2ms;

}  // namespace

const FunctionSpec& Dispatcher::spec_of(const Task& task) const {
  return plan_->functions[task.invocation->function].spec;
}

void Dispatcher::apply(Order order, Time now) {
  now_ = now;
  std::visit([this](auto& which) { on(which); }, order);
}

void Dispatcher::apply(ExecutorId executor, Report report, Time now) {
  now_ = now;
  std::visit([&](auto& which) { on(executor, executors_[executor], which); }, report);
}

void Dispatcher::on(order::Run& run) {
  const auto place = tasks_.try_emplace(tasks_.end(), run.invocation->key());
  Task& task = place->second;
  task.place = place;
  task.invocation = std::move(run.invocation);
  task.queued_at = std::max(now_, run.not_before);
  if (!read_gate_ || admit(task)) enqueue(task);
}

void Dispatcher::enqueue(Task& task) {
  if (task.queued_at > now_) {
    task.backoff = backoffs_.emplace(task.queued_at, &task);
  } else {
    // A remote task has had its wait on another node.
    const bool is_remote_task = task.place->first.remote_task != 0;
    queue_.push(task, is_remote_task ? ReadyQueue::Place::front : ReadyQueue::Place::back, now_);
  }
}

InvocationPtr Dispatcher::take_back(InvocationKey key) {
  const auto found = tasks_.find(key);
  if (found == tasks_.end() || !found->second.is_linked() || found->second.attempts > 0) return {};
  InvocationPtr invocation = found->second.invocation;
  erase(found->second);
  return invocation;
}

void Dispatcher::on(const order::Rerun& rerun) {
  const auto found = tasks_.find(rerun.key);
  if (found == tasks_.end()) return;
  add_hedge(found->second);
}

void Dispatcher::on(const order::Cancel& cancel) {
  auto task = tasks_.lower_bound({cancel.request, 0, cancel.remote_task});
  while (task != tasks_.end() && task->first.request == cancel.request &&
         task->first.remote_task == cancel.remote_task) {
    Task& candidate = (task++)->second;
    if (!cancel.function || *cancel.function == candidate.invocation->function) erase(candidate);
  }
}

void Dispatcher::on(const order::Restrict& restriction) {
  is_paused_ = restriction.is_paused;
  forbids_hops_ = restriction.forbids_hops;
  is_standby_ = restriction.is_standby;
  adjust_pools();
  if (!is_paused_ && !forbids_hops_) return;
  for (auto& [id, executor] : executors_) {
    if (executor.attempts.empty() || executor.is_dying) continue;
    executor.is_preempted = true;
    out.commands.emplace_back(id, command::Recall{});
    out.commands.emplace_back(id, command::Preempt{executor.attempts.front().ticket});
  }
}

void Dispatcher::on(ExecutorId id, Executor& executor, const report::Ready& /*ready*/) {
  start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, Executor& executor, report::Continued& continued) {
  Attempt& attempt = executor.attempts.front();
  if (std::exchange(attempt.holds_place, false)) queue_.vacate(attempt.first_function);
  executor.runs_bystander = executor.is_dying;
  if (attempt.task == nullptr) return;
  Task& task = *attempt.task;
  out.events.emplace_back(
      event::Continued{task.invocation->function, continued.invocation, continued.hops});
  out.invocations_done += continued.hops;
  task.invocation = std::move(continued.invocation);
  task.attempts = 1;
  if (executor.is_dying) return;
  executor.kill_at = later(now_, spec_of(task).timeout);
  const bool is_due = work_waits_ && now_ - executor.running_since > time_slice;
  if ((is_due || is_paused_ || forbids_hops_) && !executor.is_preempted) {
    executor.is_preempted = true;
    out.commands.emplace_back(id, command::Preempt{attempt.ticket});
  }
}

void Dispatcher::on(ExecutorId id, Executor& executor, const report::Retiring& /*retiring*/) {
  kill(id, executor);
}

void Dispatcher::on(ExecutorId id, Executor& executor, report::Returned& returned) {
  const Attempt attempt = pop_ended(id, executor);
  Duration& cost = costs_[attempt.first_function];
  cost = std::max(returned.took, (std::min(cost, batch_time) + returned.took) / 2);
  if (Task* task = judge(id, attempt, &returned.commit)) {
    out.events.emplace_back(event::Committed{task->place->first, task->invocation->function,
                                             std::move(returned.commit)});
    ++out.invocations_done;
    if (spec_of(*task).has_auto_timeout) latencies_[task->invocation->function].add(returned.took);
    if (budget_ && task->attempts > 1 && task->executors.empty()) budget_->refund();
    erase(*task);
  }
  start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, Executor& executor, const report::Failed& failed) {
  const Attempt attempt = pop_ended(id, executor);
  if (Task* task = judge(id, attempt, nullptr)) fail(*task, failed.cause, failed.fatal);
  start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, Executor& executor, const report::Recalled& recalled) {
  for (std::size_t i = 0; i < recalled.count; ++i) {
    // One that timed out before it began is charged too, or it might be tried for ever.
    if (executor.attempts.size() == 1 && executor.is_dying && !executor.runs_bystander) break;
    const Attempt attempt = executor.attempts.back();
    executor.attempts.pop_back();
    hand_back(id, attempt);
  }
  executor.recall_at = never;
  if (executor.attempts.empty()) start_next(id, executor);
}

void Dispatcher::on(ExecutorId id, Executor& executor, const report::Gone& gone) {
  if (!executor.is_dismissed) ++out.lost_executors;
  const Task* first = executor.attempts.empty() ? nullptr : executor.attempts.front().task;
  const bool is_innocent =
      executor.runs_bystander &&
      (first == nullptr || first->invocation->repeats() != Repeats::not_at_all);
  while (executor.attempts.size() > (is_innocent ? 0 : 1)) {
    const Attempt attempt = executor.attempts.back();
    executor.attempts.pop_back();
    hand_back(id, attempt);
  }
  if (!executor.attempts.empty()) {
    if (Task* task = detach(id, executor.attempts.front())) {
      const Duration timeout = spec_of(*task).timeout;
      const bool is_late = executor.is_dying && !executor.runs_bystander;
      fail(*task, is_late ? "timed out after " + format_duration(timeout) : gone.cause, false);
    }
  }
  executors_.erase(id);
  if (pool_of(id).remove(id, now_)) on_failed_start(id, gone.cause);
}

void Dispatcher::start_next(ExecutorId id, Executor& executor) {
  executor.kill_at = executor.hedge_at = never;
  executor.awaits_warm = false;
  executor.runs_bystander = executor.is_dying;
  if (executor.is_dying) return;
  if (executor.attempts.size() <= 1) executor.recall_at = never;
  if (executor.attempts.empty()) return pool_of(id).put(id, now_);
  executor.running_since = now_;
  executor.is_preempted = false;
  const Task* task = executor.attempts.front().task;
  if (task == nullptr) {
    executor.kill_at = now_ + limits::lost_attempt_time;
    return;
  }
  const FunctionIndex function = task->invocation->function;
  executor.kill_at = later(now_, plan_->functions[function].spec.timeout);
  if (plan_->functions[function].spec.has_auto_timeout) {
    executor.hedge_at = now_ + latencies_[function].patience();
  }
  if (plan_->functions[function].watchers.empty()) return;
  out.events.emplace_back(event::Started{task->place->first, function});
}

void Dispatcher::kill(ExecutorId id, Executor& executor, command::Kill why) {
  executor.is_dying = true;
  executor.kill_at = executor.recall_at = executor.hedge_at = never;
  out.commands.emplace_back(id, std::move(why));
}

command::Kill Dispatcher::overdue(const Attempt& attempt) const {
  if (attempt.task == nullptr)
    return {"was stopped, because it no longer mattered", attempt.ticket};
  return {"timed out after " + format_duration(spec_of(*attempt.task).timeout), attempt.ticket,
          attempt.task->invocation->hop};
}

Task* Dispatcher::detach(ExecutorId id, const Attempt& attempt) {
  if (attempt.holds_place) queue_.vacate(attempt.first_function);
  if (attempt.task != nullptr) {
    auto& executors = attempt.task->executors;
    executors.erase(std::find(executors.begin(), executors.end(), id));
  }
  return attempt.task;
}

void Dispatcher::hand_back(ExecutorId id, const Attempt& attempt) {
  Task* task = detach(id, attempt);
  if (task == nullptr) return;
  --task->attempts;
  if (!task->is_linked()) queue_.push(*task, ReadyQueue::Place::front, now_);
}

void Dispatcher::fail(Task& task, const std::string& cause, bool fatal) {
  ++out.failed_attempts;
  const FunctionSpec& spec = spec_of(task);
  const std::string who = "function " + quote(spec.name);
  if (fatal) return give_up(task, who + " failed: " + cause);
  const bool has_hedge = !task.executors.empty() || task.is_linked();
  if (!has_hedge && task.attempts >= spec.attempts) {
    return give_up(task, who + " failed after " + std::to_string(task.attempts) +
                             (task.attempts == 1 ? " attempt: " : " attempts: ") + cause);
  }
  const Repeats repeats = task.invocation->repeats();
  if (repeats == Repeats::not_at_all) {
    return give_up(task, who + " failed, and its route is not idempotent: " + cause);
  }
  if (repeats == Repeats::sparingly && !has_hedge && budget_ && !budget_->take(now_)) {
    return give_up(task, who + " failed, and too many others have for a retry: " + cause);
  }
  out.retries.push_back(
      {"an attempt of " + who + " failed: " + cause, task.invocation->request->id, spec.name});
  if (has_hedge) return;

  constexpr double most_jitter = 1.25;
  const Duration longest = std::max(spec.backoff, limits::backoff);
  Duration delay = spec.backoff;
  for (std::uint32_t i = 1; i < task.attempts && delay > 0s && delay < longest; ++i) delay *= 2;
  const double jitter = std::uniform_real_distribution{1.0, most_jitter}(jitter_);
  delay = std::chrono::duration_cast<Duration>(std::min(delay, longest) * jitter);
  task.backoff = backoffs_.emplace(later(now_, delay), &task);
}

void Dispatcher::give_up(Task& task, std::string error) {
  out.events.emplace_back(event::GaveUp{task.invocation, std::move(error)});
  erase(task);
}

void Dispatcher::erase(Task& task) {
  queue_.remove(task);
  if (task.read_ticket) parked_.erase(task.place->first);
  if (task.backoff) backoffs_.erase(*task.backoff);
  for (const ExecutorId id : task.executors) {
    Executor& executor = executors_.at(id);
    const auto lost = std::find_if(executor.attempts.begin(), executor.attempts.end(),
                                   [&](const Attempt& attempt) { return attempt.task == &task; });
    lost->task = nullptr;
    if (executor.is_dying) continue;
    out.commands.emplace_back(id, command::Cancel{lost->ticket});
    if (lost != executor.attempts.begin()) continue;
    executor.kill_at = std::min(executor.kill_at, now_ + limits::lost_attempt_time);
  }
  tasks_.erase(task.place);
}

Time Dispatcher::next_retry() const {
  if (backoffs_.empty()) return never;
  const auto& [due, task] = *backoffs_.begin();
  return budget_ && task->owes_for_retry() ? std::max(due, budget_->next()) : due;
}

void Dispatcher::ring_timers() {
  if (unpark_at_ <= now_) unpark();
  while (next_retry() <= now_) {
    Task& task = *backoffs_.extract(backoffs_.begin()).mapped();
    if (budget_ && task.owes_for_retry()) budget_->take(now_);
    task.backoff.reset();
    queue_.push(task, ReadyQueue::Place::front, now_);
  }
  for (auto& [id, executor] : executors_) {
    if (executor.kill_at <= now_) kill(id, executor, overdue(executor.attempts.front()));
    if (executor.recall_at > now_) continue;
    executor.recall_at = never;
    out.commands.emplace_back(id, command::Recall{});
    if (now_ - executor.running_since < batch_time) continue;
    costs_[executor.attempts.front().first_function] = batch_time;
  }
}

std::size_t Dispatcher::running() const {
  return std::count_if(executors_.begin(), executors_.end(), [](const auto& entry) {
    return !entry.second.attempts.empty() && entry.second.attempts.front().task != nullptr;
  });
}

void Dispatcher::dispatch(Time now, bool store_is_tight) {
  now_ = now;
  ring_timers();
  if (!latencies_.empty()) overtake_late();
  dismiss_spares();
  std::array<ExecutorPool::Demand, 2> demands{};
  std::size_t busy = queue_.size() > 0 ? running() : 0;
  work_waits_ = false;
  queue_.open_all();
  while (Task* task = is_paused_ || is_held_ ? nullptr : queue_.next(now_, store_is_tight)) {
    // A hedged attempt must start even if the attempts that it is to overtake fill the pool.
    const std::size_t places = size_ * (task->is_hedge ? 2 : 1);
    const PoolIndex pool = queue_.pool_of(*task);
    if (const auto executor = busy < places ? pools_.at(pool).take(task->is_hedge) : std::nullopt) {
      hand_out(*executor, *task, cores_ > busy ? cores_ - busy : 1, store_is_tight);
      ++busy;
      continue;
    }
    work_waits_ = true;
    if (busy >= places) break;
    const std::size_t wanted = task->is_hedge ? 1 : std::min(places - busy, queue_.size_for(pool));
    demands.at(pool) = {wanted, task->queued_at};
    queue_.close(pool);
  }
  for (const PoolIndex pool : {native_pool, javascript_pool}) {
    for (const ExecutorId id : pools_.at(pool).grow(demands.at(pool), now_))
      out.spawns.push_back(id);
  }
  if (warming_ && std::ranges::all_of(pools_, &ExecutorPool::is_warm)) end_warming({});
}

bool Dispatcher::may_batch(const Task& task) const {
  const FunctionSpec& spec = spec_of(task);
  // A writer in a batch would not see what those before it write.
  return !task.is_hedge && !spec.side_effects && !spec.max_concurrency && spec.writes.empty();
}

void Dispatcher::hand_out(ExecutorId id, Task& first, std::size_t free_cores, bool store_is_tight) {
  Executor& executor = executors_.at(id);
  command::Assign assign;
  Duration batch_cost{};
  const bool alone = !may_batch(first);
  const std::size_t share = (queue_.size() + free_cores - 1) / free_cores;
  for (Task* task = &first; task != nullptr; task = queue_.next(now_, store_is_tight)) {
    const FunctionIndex function = task->invocation->function;
    const bool has_share = assign.assignments.size() >= share && batch_cost >= wake_time;
    batch_cost += costs_[function];
    if (task != &first && (alone || has_share || !may_batch(*task) ||
                           queue_.pool_of(*task) != queue_.pool_of(first) ||
                           batch_cost >= batch_time || assign.assignments.size() == batch_size)) {
      break;
    }
    if (budget_ && task->attempts == 0) budget_->count_first_try();
    queue_.take(*task, now_);
    queue_.occupy(function);
    task->executors.push_back(id);
    auto views =
        task->read_ticket ? read_gate_->views(*task->invocation, *task->read_ticket) : nullptr;
    executor.attempts.push_back({++executor.last_ticket, function, true, task, views});
    assign.assignments.push_back(
        {executor.last_ticket, task->invocation, ++task->attempts, std::move(views)});
    if (!forbids_hops_) continue;
    Invocation bound = *task->invocation;
    bound.hop_budget = 0;
    assign.assignments.back().invocation = std::make_shared<const Invocation>(std::move(bound));
  }
  out.commands.emplace_back(id, std::move(assign));
  executor.recall_at = now_ + recall_time;
  start_next(id, executor);
}

Time Dispatcher::next_timer() const {
  Time next = std::min({next_retry(), unpark_at_, pools_[0].next_timer(), pools_[1].next_timer()});
  for (const auto& [id, executor] : executors_) {
    next = std::min({next, executor.kill_at, executor.recall_at, executor.hedge_at});
  }
  return next;
}

}  // namespace sakia::impl
