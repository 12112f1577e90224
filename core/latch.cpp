#include "core/latch.hpp"

#include "core/clock.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <ctime>
#include <vector>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

thread_local int batch_depth = 0;
/// A latch may be gone by the time it is woken. The kernel only compares its address, and every
/// user of a futex expects to be woken in vain.
thread_local std::vector<const void*> unwoken;

void wake(const void* futex) { ::syscall(SYS_futex, futex, FUTEX_WAKE_PRIVATE, INT_MAX); }

}  // namespace

Latch::Batch::Batch() { ++batch_depth; }

Latch::Batch::~Batch() {
  flush();
  --batch_depth;
}

void Latch::Batch::flush() {
  if (batch_depth == 0) return;
  std::ranges::for_each(unwoken, wake);
  unwoken.clear();
}

void Latch::open() {
  if (state_.exchange(opened) != awaited) return;
  if (batch_depth > 0) {
    unwoken.push_back(&state_);
  } else {
    wake(&state_);
  }
}

bool Latch::wait(std::optional<Duration> limit) {
  const Duration start = limit ? uptime() : 0s;
  for (State seen = shut; state_.compare_exchange_strong(seen, awaited) || seen == awaited;) {
    timespec timeout{};
    if (limit) {
      const Duration waited = uptime() - start;
      if (waited >= *limit) return false;
      timeout = {(*limit - waited) / 1s, ((*limit - waited) % 1s).count()};
    }
    ::syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, awaited, limit ? &timeout : nullptr);
  }
  return true;
}

}  // namespace sakia::impl
