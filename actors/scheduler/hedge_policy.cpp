#include "actors/scheduler/hedge_policy.hpp"

#include <utility>

namespace sakia::impl {
namespace {

/// On an executor that has never worked, a hedged attempt may be as slow as the late one. So while
/// a warm executor is about to be free, the hedge waits for it, at most as long again.
/// `promised` idle executors are to go to other hedged attempts.
bool should_await_warm(const ExecutorMap& executors, ExecutorId id, std::size_t promised,
                       Time now) {
  const ExecutorRecord& late = executors.at(id);
  if (late.is_stopping || (late.awaits_warm && late.hedge_at <= now)) return false;
  std::size_t idle = 0;
  bool is_one_on_time = false;
  for (const auto& [other_id, other] : executors) {
    if (other.ended_count == 0 || other.is_stopping || pool_of(other_id) != pool_of(id)) continue;
    idle += other.attempts.empty() ? 1 : 0;
    is_one_on_time |= other.hedge_at != never && other.hedge_at > now && !other.awaits_warm;
  }
  return is_one_on_time && idle <= promised;
}

}  // namespace

void HedgePolicy::on_suspended(ExecutorId id, const ExecutorRecord& executor) {
  if (executor.hedge_at == never) return;
  suspended_.emplace(executor.hedge_at, Task::Assigned{id, executor.attempts.front().ticket});
}

std::vector<Task*> HedgePolicy::take_late(ExecutorMap& executors, Time now) {
  std::vector<Task*> late;
  if (latencies_.empty()) return late;
  while (next_timer() <= now) {
    const auto [id, ticket] = suspended_.extract(suspended_.begin()).mapped();
    const auto executor = executors.find(id);
    if (executor == executors.end()) continue;
    const auto attempt = executor->second.suspended().find(ticket);
    if (attempt == executor->second.suspended().end() || attempt->second.task == nullptr) continue;
    late.push_back(attempt->second.task);
  }
  for (auto& [id, executor] : executors) {
    if (executor.hedge_at > now && !executor.awaits_warm) continue;
    Task* task = executor.running();
    if (task != nullptr && should_await_warm(executors, id, late.size(), now)) {
      if (!std::exchange(executor.awaits_warm, true)) {
        executor.hedge_at = late_at(task->function(), now);
      }
      continue;
    }
    executor.hedge_at = never;
    executor.awaits_warm = false;
    if (task != nullptr) late.push_back(task);
  }
  return late;
}

}  // namespace sakia::impl
