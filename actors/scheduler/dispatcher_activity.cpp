// What the dispatcher can tell of its tasks.
#include "actors/scheduler/dispatcher.hpp"

namespace sakia::impl {

using State = RequestActivity::Invocation::State;

RequestActivity::Invocation Dispatcher::describe(const Task& task) const {
  RequestActivity::Invocation made{spec_of(task).name, task.invocation->serial,
                                   is_paused_ ? State::paused : State::queued, task.attempts};
  for (const ExecutorId id : task.executors) {
    const Executor& executor = executors_.at(id);
    if (executor.attempts.front().task != &task) {
      --made.attempts;  // It waits in a batch.
      continue;
    }
    made.state = State::running;
    made.time = executor.running_since;
  }
  if (task.backoff) {
    made.state = State::backing_off;
    made.time = (*task.backoff)->first;
  }
  return made;
}

void Dispatcher::on(const event::InspectRequest& inspect) const {
  auto& listed = inspect.answer->invocations;
  // Those that have begun come first, since they say more than a long queue.
  for (const bool has_begun : {true, false}) {
    for (auto task = tasks_.lower_bound({inspect.request, 0});
         task != tasks_.end() && task->first.request == inspect.request &&
         task->first.remote_task == 0 && listed.size() < RequestActivity::most_listed;
         ++task) {
      if ((task->second.attempts > 0) == has_begun) listed.push_back(describe(task->second));
    }
  }
}

void Dispatcher::on(const event::InspectApp& inspect) const {
  AppActivity& activity = *inspect.answer;
  activity.executors += executors_.size();
  for (FunctionIndex i = 0; i < activity.functions.size(); ++i) {
    activity.functions[i].queued += queue_.size_of(i);
  }
  for (const auto& [time, task] : backoffs_)
    ++activity.functions[task->invocation->function].queued;
  for (const auto& [id, executor] : executors_) {
    for (const Attempt& attempt : executor.attempts) {
      if (attempt.task == nullptr) continue;
      auto& function = activity.functions[attempt.task->invocation->function];
      ++(&attempt == &executor.attempts.front() ? function.running : function.queued);
    }
  }
}

}  // namespace sakia::impl
