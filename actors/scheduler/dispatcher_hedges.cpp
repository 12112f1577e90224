// Second attempts beside those that are late.
#include "actors/scheduler/dispatcher.hpp"

namespace sakia::impl {

void Dispatcher::add_hedge(Task& task) {
  if (task.executors.empty() || task.is_linked()) return;  // Another attempt is coming anyway.
  if (spec_of(task).side_effects || task.attempts >= spec_of(task).attempts) return;
  if (task.invocation->repeats() == Repeats::not_at_all) return;
  if (budget_ && !budget_->take(now_)) return;
  queue_.push(task, ReadyQueue::Place::front, now_);
}

/// On an executor that has never worked, a hedged attempt may be as slow as the attempt that it is
/// to overtake. So while a warm one is about to be free, it waits for that, as long again at most.
void Dispatcher::overtake_late() {
  std::size_t added = 0;
  for (auto& [id, executor] : executors_) {
    if (executor.hedge_at > now_ && !executor.awaits_warm) continue;
    Task* late = executor.attempts.empty() ? nullptr : executor.attempts.front().task;
    if (late != nullptr && should_await_warm(id, executor, added)) {
      if (std::exchange(executor.awaits_warm, true)) continue;
      executor.hedge_at = now_ + latencies_[late->invocation->function].patience();
      continue;
    }
    executor.hedge_at = never;
    executor.awaits_warm = false;
    if (late == nullptr) continue;
    add_hedge(*late);
    ++added;
  }
}

bool Dispatcher::should_await_warm(ExecutorId id, const Executor& late, std::size_t promised) {
  if (late.is_dying || (late.awaits_warm && late.hedge_at <= now_)) return false;
  std::size_t idle = 0;
  bool is_one_on_time = false;
  for (const auto& [other_id, other] : executors_) {
    if (other.ended_count == 0 || other.is_dying || &pool_of(other_id) != &pool_of(id)) continue;
    idle += other.attempts.empty() ? 1 : 0;
    is_one_on_time |= other.hedge_at != never && other.hedge_at > now_ && !other.awaits_warm;
  }
  return is_one_on_time && idle <= promised;
}

}  // namespace sakia::impl
