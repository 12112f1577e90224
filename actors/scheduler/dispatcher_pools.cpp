// How many executors the dispatcher has.
#include "actors/scheduler/dispatcher.hpp"
#include "core/text.hpp"
#include "executor/build/javascript_sources.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

/// Outside a server, the others start when there is work for them.
constexpr std::size_t kept_ready = 4;

ExecutorPool::Rules rules_for(const AppSpec& app, std::size_t size, bool is_service,
                              bool is_javascript) {
  const auto is_of_kind = [&](auto& one) { return is_in_javascript(one) == is_javascript; };
  return {std::ranges::any_of(app.functions, is_of_kind) ? size : 0,
          is_service ? app.service.idle : Duration::max(), is_javascript,
          is_service && std::ranges::any_of(app.functions, &FunctionSpec::has_auto_timeout)};
}

}  // namespace

Dispatcher::Dispatcher(std::shared_ptr<const Plan> plan, std::size_t executors, std::uint64_t seed,
                       bool is_service)
    : plan_{std::move(plan)},
      queue_{*plan_},
      size_{is_service && executors > 0 ? plan_->spec.service.max_executors.value_or(executors)
                                        : executors},
      pools_{ExecutorPool{rules_for(plan_->spec, size_, is_service, false)},
             ExecutorPool{rules_for(plan_->spec, size_, is_service, true)}},
      costs_(plan_->functions.size(), batch_time),
      jitter_{static_cast<std::minstd_rand::result_type>(seed)} {
  if (is_service) budget_.emplace();
  adjust_pools();
}

void Dispatcher::adjust_pools() {
  const std::size_t warm = is_standby_ ? 0 : plan_->spec.service.warm;
  const std::size_t kept = std::max(warm, warming_ ? warming_->executors : 0);
  pools_[native_pool].keep(budget_ ? kept : kept_ready, now_);
  pools_[javascript_pool].keep(budget_ ? kept : 1, now_);
}

void Dispatcher::on(event::Warm& warm) {
  warming_ = std::move(warm);
  adjust_pools();
}

void Dispatcher::end_warming(const std::string& failure) {
  *std::exchange(warming_, {})->answer = failure;
  adjust_pools();
}

void Dispatcher::on_failed_start(ExecutorId id, const std::string& cause) {
  if (warming_) end_warming(cause);
  if (!pool_of(id).is_hopeless(now_)) return;
  for (auto next = tasks_.begin(); next != tasks_.end();) {
    Task& task = (next++)->second;
    // A remote task goes back to its home, which has other workers.
    if (task.place->first.remote_task != 0 && task.attempts == 0) continue;
    if (&pools_.at(queue_.pool_of(task)) != &pool_of(id)) continue;
    give_up(task, "function " + quote(spec_of(task).name) +
                      " cannot run, because no executor starts: " + cause);
  }
}

void Dispatcher::dismiss_spares() {
  for (ExecutorPool& pool : pools_) {
    for (const ExecutorId id : pool.shrink(now_)) {
      Executor& executor = executors_.at(id);
      executor.is_dismissed = true;
      kill(id, executor);
    }
  }
}

Dispatcher::Attempt Dispatcher::pop_ended(ExecutorId id, Executor& executor) {
  Attempt attempt = std::move(executor.attempts.front());
  executor.attempts.pop_front();
  if (budget_ && ++executor.ended_count == plan_->spec.service.retire_after) {
    pool_of(id).wear_out(id);
  }
  return attempt;
}

}  // namespace sakia::impl
