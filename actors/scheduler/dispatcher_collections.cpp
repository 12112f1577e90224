// Tasks that wait for collections.
#include "actors/scheduler/dispatcher.hpp"

namespace sakia::impl {
namespace {

/// A coordinator that is sure again of its app rings no bell.
constexpr Duration parked_pause = std::chrono::milliseconds{50};

}  // namespace

void Dispatcher::use(std::shared_ptr<CollectionAccess> access) {
  CollectionAccess& shared = *access;
  read_gate_ = std::make_unique<SnapshotReadGate>(*plan_, std::move(access), [this, &shared] {
    if (parked_.empty() || std::exchange(unpark_at_, Time{}) == Time{}) return;
    shared.wake_dispatcher();
  });
}

bool Dispatcher::admit(Task& task) {
  if (plan_->functions[task.invocation->function].collections.empty()) return true;
  if (!task.read_ticket) task.read_ticket = std::make_unique<SnapshotReadGate::ReadTicket>();
  if (read_gate_->admit(*task.invocation, *task.read_ticket)) return true;
  parked_.insert(task.place->first);
  unpark_at_ = std::min(unpark_at_, now_ + parked_pause);
  return false;
}

void Dispatcher::unpark() {
  unpark_at_ = never;
  for (const InvocationKey key : std::exchange(parked_, {})) {
    Task& task = tasks_.at(key);
    if (admit(task) && task.executors.empty() && !task.is_linked() && !task.backoff) enqueue(task);
  }
}

Task* Dispatcher::judge(ExecutorId id, const Attempt& attempt, Commit* commit) {
  Task* task = detach(id, attempt);
  if (task == nullptr || !attempt.views) return task;
  if (read_gate_->judge(*task->invocation, *task->read_ticket, *attempt.views, commit)) return task;
  --task->attempts;
  parked_.insert(task->place->first);
  unpark_at_ = Time{};
  return nullptr;
}

}  // namespace sakia::impl
