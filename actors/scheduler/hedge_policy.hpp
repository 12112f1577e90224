#pragma once

#include "actors/scheduler/executor_record.hpp"
#include "actors/scheduler/task.hpp"
#include "actors/scheduler/warm_latency.hpp"

#include <map>
#include <vector>

namespace sakia::impl {

/// For functions with `timeout = "auto"`: finds the attempts that are so late that a second one
/// should start beside them.
class HedgePolicy {
 public:
  /// When an attempt that starts now will be late.
  Time late_at(FunctionIndex function, Time now) { return now + latencies_[function].patience(); }
  void on_success(FunctionIndex function, Duration took) { latencies_[function].add(took); }

  /// The executor's running attempt is being suspended, and takes its `hedge_at` along.
  void on_suspended(ExecutorId id, const ExecutorRecord& executor);
  /// For suspended attempts.
  [[nodiscard]] Time next_timer() const {
    return suspended_.empty() ? never : suspended_.begin()->first;
  }

  /// The tasks to hedge now. It moves or clears their executors' `hedge_at`.
  std::vector<Task*> take_late(ExecutorMap& executors, Time now);

 private:
  std::map<FunctionIndex, WarmLatency> latencies_;
  std::multimap<Time, Task::Assigned> suspended_;  ///< By when they are late. Some have ended.
};

}  // namespace sakia::impl
