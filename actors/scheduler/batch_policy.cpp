#include "actors/scheduler/batch_policy.hpp"

#include <algorithm>

namespace sakia::impl {
namespace {

constexpr std::size_t batch_size = 256;
/// A batch holds up to the cost of a few wake-ups.
constexpr Duration batch_time = std::chrono::microseconds{100};
/// Less work than this is not worth waking another core.
constexpr Duration wake_time = std::chrono::microseconds{10};

}  // namespace

BatchPolicy::BatchPolicy(const Plan& plan)
    : plan_{plan}, costs_(plan.functions.size(), batch_time) {}

BatchPolicy::Batch BatchPolicy::begin(std::size_t queued, std::size_t busy) const {
  const std::size_t free_cores = cores_ > busy ? cores_ - busy : 1;
  return {.share = (queued + free_cores - 1) / free_cores};
}

bool BatchPolicy::add(Batch& batch, const Task& task) const {
  const FunctionSpec& spec = plan_.functions[task.function()].spec;
  // A writer in a batch would not see what those before it write.
  const bool runs_alone =
      task.is_hedge || spec.side_effects || spec.max_concurrency || !spec.writes.empty();
  const Duration cost = batch.cost + costs_[task.function()];
  if (batch.size > 0 && (batch.is_closed || runs_alone || cost >= batch_time)) return false;
  batch.cost = cost;
  ++batch.size;
  batch.is_closed =
      runs_alone || batch.size == batch_size || (batch.size >= batch.share && cost >= wake_time);
  return true;
}

void BatchPolicy::on_returned(FunctionIndex function, Duration took) {
  Duration& cost = costs_[function];
  cost = std::max(took, (std::min(cost, batch_time) + took) / 2);
}

void BatchPolicy::on_suspended(FunctionIndex function, Duration took) {
  // Beside its own wait, that for a longer batch is small.
  constexpr int longer_by = 5;
  on_returned(function, took / longer_by);
}

void BatchPolicy::on_recall(FunctionIndex function, Duration running_for) {
  if (running_for >= batch_time) costs_[function] = batch_time;
}

}  // namespace sakia::impl
