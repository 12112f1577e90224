#pragma once

#include <sakia/time.hpp>
#include "placement/instance.hpp"
#include "placement/limits.hpp"

namespace sakia::impl::placement {

struct ExactLimits {
  Duration time = std::chrono::seconds{60};
  std::uint64_t memory = 2 * limits::gib;  ///< Of address space, beyond what the process has.
};

struct ExactPlan : Plan {
  enum class End { optimal, out_of_time, out_of_memory, solver_failed };

  End end = End::optimal;
  double gap = 0;  ///< The optimum's objective is at most this share lower.
};

/// The optimum, or the best plan found within the limits, which is never worse than `start`.
/// CBC cannot be interrupted while it solves a relaxation, so it runs in a forked process: call
/// this only from a process with one thread.
ExactPlan place_exactly(const Instance& instance, Plan start, const ExactLimits& limits);

}  // namespace sakia::impl::placement
