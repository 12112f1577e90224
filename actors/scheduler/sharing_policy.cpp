#include "actors/scheduler/sharing_policy.hpp"

#include "executor/build/javascript_sources.hpp"

#include <algorithm>
#include <chrono>

namespace sakia::impl {
namespace {

/// An attempt that uses more after a wait holds the others on its loop up noticeably.
constexpr Duration computing_time = std::chrono::milliseconds{2};
/// An attempt cannot move once it has begun, so it waits this long for a core of its own.
constexpr Duration spreading_patience = std::chrono::milliseconds{25};
/// More groups would find a culprit in fewer runs, but each needs a process.
constexpr std::size_t suspect_groups = 4;

std::size_t held_by_suspects(const ExecutorMap& executors, PoolIndex index) {
  return std::ranges::count_if(executors, [&](const auto& entry) {
    const auto& [id, executor] = entry;
    const bool is_in_use = !executor.attempts.empty() || !executor.suspended().empty();
    return executor.suspect_group != 0 && is_in_use && pool_of(id) == index;
  });
}

}  // namespace

SharingPolicy::SharingPolicy(const Plan& plan) : plan_{plan} {
  for (const FunctionPlan& function : plan.functions) {
    functions_.push_back(
        {concurrency_of(function.spec.concurrency, is_in_javascript(function.spec))});
  }
}

void SharingPolicy::on_ready(std::span<const FunctionIndex> async_functions) {
  for (const FunctionIndex function : async_functions) {
    functions_[function].limit = concurrency_of(plan_.functions[function].spec.concurrency, true);
  }
}

void SharingPolicy::on_returned(FunctionIndex function, Duration cpu_time) {
  std::optional<Duration>& mean = functions_[function].cpu_time;
  mean = mean ? *mean + (cpu_time - *mean) / 8 : cpu_time;
}

bool SharingPolicy::computes(FunctionIndex function) const {
  return functions_[function].cpu_time.value_or(Duration{}) > computing_time;
}

bool SharingPolicy::can_host(ExecutorId id, const ExecutorRecord& executor,
                             const Task& task) const {
  return !executor.suspended().empty() && executor.attempts.empty() && !executor.is_stalled &&
         executor.occupancy().room_for(task.function(), limit_of(task.function())) > 0 &&
         std::ranges::count(task.executors, id, &Task::Assigned::executor) == 0;
}

SharingPolicy::Choice SharingPolicy::choose(const Task& task, const ExecutorMap& executors,
                                            const ExecutorPool& pool, PoolIndex index,
                                            std::size_t places) const {
  const bool is_suspect = task.suspect_group != 0;
  // Attempts that only wait must not keep a function that runs alone from ever starting.
  const bool shares_freely = limit_of(task.function()) > 1 && !is_suspect;
  const bool spreads_out = shares_freely && spreads(task.function());
  Choice choice;
  std::size_t taken = 0;
  std::size_t hosts = 0;
  std::size_t host_size = 0;
  for (const auto& [id, executor] : executors) {
    const bool is_open = !executor.is_stopping && !executor.is_draining && !pool.is_leaving(id) &&
                         executor.suspect_group == task.suspect_group && pool_of(id) == index;
    if (executor.is_busy() || (shares_freely && is_open && executor.live_suspended() > 0)) ++taken;
    if (!is_open) continue;
    // A group keeps to one executor, or a few groups would take them all.
    if (is_suspect && !executor.attempts.empty()) return {};
    if (!can_host(id, executor, task) || ++hosts > most_hosts_) continue;
    const std::size_t size = executor.suspended().size();
    if (choice.host && (spreads_out ? size >= host_size : size <= host_size)) continue;
    choice.host = id;
    host_size = size;
  }
  if (choice.host && !spreads_out) return choice;
  // Suspects may wait for long, so they leave one process to other work.
  if (is_suspect && held_by_suspects(executors, index) + 1 >= pool.capacity()) return choice;
  choice.idle_places = places - std::min(taken, places);
  if (!choice.host) {
    choice.wanted = is_suspect ? std::min<std::size_t>(choice.idle_places, 1) : choice.idle_places;
  } else if (choice.idle_places > 0 && pool.ready() < cores_) {
    choice.wanted = 1;
    choice.host_from = task.queued_at + spreading_patience;
  }
  return choice;
}

bool SharingPolicy::may_follow(const ExecutorRecord& executor, const Task& next) const {
  if (executor.attempts.empty()) return true;
  if (next.suspect_group != executor.suspect_group) return false;
  const FunctionIndex last = executor.attempts.back().first_function;
  if (executor.suspended().empty() && !functions_[last].has_suspended) return true;
  return next.function() == last && (next.suspect_group != 0 || !spreads(last)) &&
         executor.attempts.size() < executor.occupancy().room_for(last, limit_of(last));
}

void SharingPolicy::isolate(std::span<Task* const> suspects) {
  for (std::size_t i = 0; i < suspects.size(); ++i) {
    suspects[i]->suspect_group = last_group_ + 1 + i * suspect_groups / suspects.size();
  }
  last_group_ += suspect_groups;
}

}  // namespace sakia::impl
