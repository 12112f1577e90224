#include "actors/scheduler/activity.hpp"

namespace sakia::impl {
namespace {

RequestActivity::Invocation describe_task(const Task& task, const Plan& plan,
                                          const ExecutorMap& executors, bool is_paused) {
  using State = RequestActivity::Invocation::State;
  RequestActivity::Invocation made{plan.functions[task.function()].spec.name,
                                   task.invocation->serial,
                                   is_paused ? State::paused : State::queued, task.attempts};
  for (const auto& [id, ticket] : task.executors) {
    const ExecutorRecord& executor = executors.at(id);
    const auto suspended = executor.suspended().find(ticket);
    const bool is_suspended = suspended != executor.suspended().end();
    if (!is_suspended && executor.running() != &task) {
      --made.attempts;  // It waits in a batch.
      continue;
    }
    made.state = State::running;
    made.time = is_suspended ? suspended->second.since : executor.running_since;
  }
  if (RetryPolicy::is_held(task)) {
    if (!is_paused) made.state = State::waiting_for_rate;
  } else if (task.backoff) {
    made.state = State::backing_off;
    made.time = (*task.backoff)->first;
  }
  return made;
}

}  // namespace

void add_activity(const event::InspectRequest& inspect, const Plan& plan, const TaskMap& tasks,
                  const ExecutorMap& executors, bool is_paused) {
  auto& listed = inspect.answer->invocations;
  // Those that have begun come first, since they say more than a long queue.
  for (const bool has_begun : {true, false}) {
    for (auto task = tasks.lower_bound({inspect.request, 0});
         task != tasks.end() && task->first.request == inspect.request &&
         task->first.remote_task == 0 && listed.size() < RequestActivity::most_listed;
         ++task) {
      if ((task->second.attempts > 0) != has_begun) continue;
      listed.push_back(describe_task(task->second, plan, executors, is_paused));
    }
  }
}

void add_activity(AppActivity& activity, const ReadyQueue& queue, const RetryPolicy& retries,
                  const ExecutorMap& executors) {
  activity.executors += executors.size();
  for (FunctionIndex i = 0; i < activity.functions.size(); ++i) {
    activity.functions[i].queued += queue.size_of(i);
  }
  for (const auto& [time, task] : retries.delayed()) ++activity.functions[task->function()].queued;
  for (const auto& [id, executor] : executors) {
    for (const AssignedAttempt& attempt : executor.attempts) {
      if (attempt.task == nullptr) continue;
      auto& function = activity.functions[attempt.task->function()];
      ++(&attempt == &executor.attempts.front() ? function.running : function.queued);
    }
    for (const auto& [ticket, attempt] : executor.suspended()) {
      if (attempt.task != nullptr) ++activity.functions[attempt.function].running;
    }
  }
}

}  // namespace sakia::impl
