#pragma once

#include "actors/scheduler/task.hpp"
#include "core/plan.hpp"

#include <chrono>
#include <cstddef>
#include <vector>

namespace sakia::impl {

/// Decides how many queued tasks an idle executor gets at once, going by each function's last
/// runs. Short invocations go together, because waking a process costs more than they do.
class BatchPolicy {
 public:
  /// A batch that takes this long was misjudged, and what has not begun is taken back.
  static constexpr Duration recall_time = std::chrono::milliseconds{1};

  /// A batch that is being filled.
  struct Batch {
    std::size_t share = 0;  ///< Of the queue, for each free core.
    std::size_t size = 0;
    Duration cost{};
    bool is_closed = false;
  };

  /// `plan` must outlive it.
  explicit BatchPolicy(const Plan& plan);

  void use_cores(std::size_t cores) { cores_ = cores; }

  /// An empty batch, while `queued` tasks wait and `busy` executors work.
  [[nodiscard]] Batch begin(std::size_t queued, std::size_t busy) const;
  /// Returns false if the task must wait for another batch. The first always fits.
  bool add(Batch& batch, const Task& task) const;

  void on_returned(FunctionIndex function, Duration took);
  /// An attempt has begun to wait after so long.
  void on_suspended(FunctionIndex function, Duration took);
  /// At `recall_time`: that function has been running for so long.
  void on_recall(FunctionIndex function, Duration running_for);
  [[nodiscard]] Duration cost_of(FunctionIndex function) const { return costs_[function]; }

 private:
  const Plan& plan_;
  std::size_t cores_ = 1;
  std::vector<Duration> costs_;  ///< By function.
};

}  // namespace sakia::impl
