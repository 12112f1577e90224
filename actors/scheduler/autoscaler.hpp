#pragma once

#include "actors/scheduler/executor_pool.hpp"
#include "actors/scheduler/executor_record.hpp"
#include "actors/scheduler/task.hpp"
#include "buckets/work.hpp"
#include "core/plan.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// An app's two pools of executors, and how many each keeps ready. A server's app `is_service`, and
/// follows its `ServiceSpec`.
class Autoscaler {
 public:
  using Demands = std::array<ExecutorPool::Demand, 2>;  ///< By `PoolIndex`.

  /// `app` must outlive it. `executors` is the node's setting.
  Autoscaler(const AppSpec& app, std::size_t executors, bool is_service);

  static std::size_t size_for(const AppSpec& app, std::size_t executors, bool is_service) {
    return is_service && executors > 0 ? app.service.max_executors.value_or(executors) : executors;
  }
  /// How many attempts may run at once.
  [[nodiscard]] std::size_t size() const { return size_; }
  ExecutorPool& pool(PoolIndex index) { return pools_.at(index); }

  /// A standby version keeps no executor warm.
  void set_standby(bool is_standby, Time now);
  /// The shard that has loaded the version keeps executors ready, so this one does not.
  void set_joined(Time now);
  /// Keeps that many executors until they are ready or one fails to start, and then answers.
  void warm(event::Warm warm, Time now);

  /// Appends the executors to start now.
  void grow(const Demands& demands, Time now, std::vector<ExecutorId>& spawns);
  /// Counts an attempt towards `retire_after`.
  void on_attempt_ended(ExecutorId id, ExecutorRecord& executor);
  /// Returns true if its pool has failed to start executors for so long that its tasks must fail.
  bool on_exit(ExecutorId id, const std::string& cause, Time now);

  [[nodiscard]] Time next_timer() const {
    return std::min(pools_[0].next_timer(), pools_[1].next_timer());
  }
  [[nodiscard]] bool is_failing() const {
    return std::ranges::any_of(pools_, &ExecutorPool::is_failing);
  }

 private:
  void set_kept(Time now);
  void end_warming(const std::string& failure, Time now);

  const ServiceSpec& service_;
  const bool is_service_;
  const std::size_t size_;
  std::array<ExecutorPool, 2> pools_;
  std::optional<event::Warm> warming_;
  bool is_standby_ = false;
  bool is_joined_ = false;
};

}  // namespace sakia::impl
