// Describes a dispatcher's tasks, for `sakia describe` and the dashboard.
#pragma once

#include "actors/scheduler/executor_record.hpp"
#include "actors/scheduler/ready_queue.hpp"
#include "actors/scheduler/retry_policy.hpp"
#include "actors/scheduler/task.hpp"
#include "buckets/work.hpp"
#include "core/plan.hpp"

namespace sakia::impl {

/// Adds a request's invocations to the answer.
void add_activity(const event::InspectRequest& inspect, const Plan& plan, const TaskMap& tasks,
                  const ExecutorMap& executors, bool is_paused);

/// Adds the number of executors, and of each function's queued and running invocations.
void add_activity(AppActivity& activity, const ReadyQueue& queue, const RetryPolicy& retries,
                  const ExecutorMap& executors);

}  // namespace sakia::impl
