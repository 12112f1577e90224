#include "actors/scheduler/parked_tasks.hpp"

#include <algorithm>
#include <utility>

namespace sakia::impl {
namespace {

/// It polls too, since nothing tells it when a coordinator is sure again that it owns its app.
constexpr Duration parked_pause = std::chrono::milliseconds{50};

}  // namespace

void ParkedTasks::on(event::ReplicaChanged changed) {
  read_gate_.on(std::move(changed));
  if (!parked_.empty()) check_at_ = Time{};
}

bool ParkedTasks::admit(Task& task, Time now) {
  if (plan_.functions[task.function()].collections.empty()) return true;
  if (!task.read_ticket) task.read_ticket = std::make_unique<SnapshotReadGate::ReadTicket>();
  if (read_gate_.admit(*task.invocation, *task.read_ticket, now)) return true;
  parked_.insert(task.key());
  check_at_ = std::min(check_at_, now + parked_pause);
  return false;
}

std::shared_ptr<const Views> ParkedTasks::views(const Task& task, Time now) const {
  return task.read_ticket ? read_gate_.views(*task.invocation, *task.read_ticket, now) : nullptr;
}

bool ParkedTasks::is_writer_without_replica(const Task& task) const {
  return plan_.functions[task.function()].writes_strong && !task.invocation->needs_draft &&
         parked_.contains(task.key()) && !task.read_ticket->has_looked;
}

bool ParkedTasks::accept(Task& task, const Views& views, Commit* commit) {
  if (read_gate_.judge(*task.invocation, *task.read_ticket, views, commit)) return true;
  --task.attempts;
  parked_.insert(task.key());
  check_at_ = Time{};
  return false;
}

std::vector<Task*> ParkedTasks::take_admitted(TaskMap& tasks, Time now) {
  read_gate_.ring_timers(now);
  std::vector<Task*> admitted;
  if (check_at_ > now) return admitted;
  check_at_ = never;
  for (const InvocationKey key : std::exchange(parked_, {})) {
    Task& task = tasks.at(key);
    if (admit(task, now)) admitted.push_back(&task);
  }
  return admitted;
}

}  // namespace sakia::impl
