#pragma once

#include "actors/scheduler/executor_pool.hpp"
#include "actors/scheduler/executor_record.hpp"
#include "actors/scheduler/task.hpp"
#include "core/plan.hpp"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace sakia::impl {

/// Decides which attempts share an executor. A **host** is an executor that has suspended attempts,
/// and is free to begin another. Functions that mostly wait are packed on few hosts, and those that
/// compute are spread over the cores. It has no clock.
class SharingPolicy {
 public:
  /// Where a task may go, the best first.
  struct Choice {
    std::size_t idle_places = 0;  ///< Unless it is 0, an idle executor.
    std::size_t wanted = 0;       ///< So many should start, if none is idle.
    std::optional<ExecutorId> host{};
    Time host_from{};  ///< Until then it waits for an executor that starts.
  };

  /// `plan` must outlive it.
  explicit SharingPolicy(const Plan& plan);

  void use_cores(std::size_t cores) { cores_ = cores; }
  /// Further hosts get no more attempts, since their places are other shards'.
  void limit_hosts(std::size_t hosts) { most_hosts_ = hosts; }
  /// Only an executor can tell which functions in Python are `async`.
  void on_ready(std::span<const FunctionIndex> async_functions);
  void on_suspended(FunctionIndex function) { functions_[function].has_suspended = true; }
  /// For a suspended attempt, with its share of its executor's CPU time while it was suspended.
  void on_returned(FunctionIndex function, Duration cpu_time);

  [[nodiscard]] std::uint32_t limit_of(FunctionIndex function) const {
    return functions_[function].limit;
  }
  /// Whether its attempts are known to keep an executor busy after they have waited.
  [[nodiscard]] bool computes(FunctionIndex function) const;

  /// `pool` is the task's, and `index` its index. At most `places` executors may work at once.
  [[nodiscard]] Choice choose(const Task& task, const ExecutorMap& executors,
                              const ExecutorPool& pool, PoolIndex index, std::size_t places) const;
  /// Whether `next` may join the batch that an executor is being given.
  [[nodiscard]] bool may_follow(const ExecutorRecord& executor, const Task& next) const;

  /// One of these tasks has ended their executor. Splits them into groups that share an executor
  /// with nobody else, so that a further crash narrows the search.
  void isolate(std::span<Task* const> suspects);

 private:
  struct Function {
    std::uint32_t limit = 1;
    bool has_suspended = false;
    std::optional<Duration> cpu_time{};  ///< A moving mean.
  };

  /// Until a function has shown that it only waits, it is treated as one that computes.
  [[nodiscard]] bool spreads(FunctionIndex function) const {
    return !functions_[function].cpu_time || computes(function);
  }
  [[nodiscard]] bool can_host(ExecutorId id, const ExecutorRecord& executor,
                              const Task& task) const;

  const Plan& plan_;
  std::vector<Function> functions_;
  std::size_t cores_ = 1;
  std::size_t most_hosts_ = std::numeric_limits<std::size_t>::max();
  SuspectGroup last_group_ = 0;
};

}  // namespace sakia::impl
