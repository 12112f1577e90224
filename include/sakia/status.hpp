#pragma once

#include <cstdint>

namespace sakia {

/// What a runtime holds and has done. Each figure is read on its own, while work goes on.
struct Status {
  std::uint64_t store_size = 0;
  std::uint64_t used_bytes = 0;     ///< In shared memory.
  std::uint64_t leased_bytes = 0;   ///< Being written, or set aside for that.
  std::uint64_t spilled_bytes = 0;  ///< On disk now.
  std::uint64_t objects = 0;
  std::uint64_t active_requests = 0;
  std::uint64_t invocations_done = 0;
  std::uint64_t invocations_queued = 0;
  std::uint64_t invocations_running = 0;
  std::uint64_t failed_attempts = 0;
  std::uint64_t lost_executors = 0;  ///< Those that died or were killed.
};

}  // namespace sakia
