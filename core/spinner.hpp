#pragma once

#include "core/clock.hpp"

#include <sched.h>

#include <algorithm>
#include <chrono>

namespace sakia::impl {

/// Waits briefly without sleeping, since waking a process costs ten times a hop. After each wait in
/// vain it skips twice as many, so that it gives up on an idle or contended machine.
class Spinner {
 public:
  /// Returns whether `ready()` became true.
  template <class Ready>
  bool wait(Ready ready) {
    if (skips_left_ > 0) {
      --skips_left_;
      return false;
    }
    const Duration patience = skips_ < many_skips ? usual_patience : long_patience;
    const Duration start = uptime();
    Duration now = start;
    do {
      for (int i = 0; i < checks_per_clock_read; ++i) {
        if (ready()) {
          skips_ /= 2;
          return true;
        }
        relax();
      }
      now = uptime();
      if (now - start > selfish_time && now > yields_from_) now = yield(now);
    } while (now - start < patience);
    if (ready()) return true;  // While it had yielded.
    skips_ = std::min(2 * skips_ + 1, most_skips);
    skips_left_ = skips_ / 2;
    return false;
  }

 private:
  /// Longer than the other side takes to wake, or two sleepers would never get back to spinning.
  static constexpr Duration usual_patience = std::chrono::microseconds{60};
  /// For the rare tries, since a virtual machine's idle core can take far longer.
  static constexpr Duration long_patience = std::chrono::microseconds{200};
  static constexpr int many_skips = 63;
  static constexpr Duration selfish_time = std::chrono::microseconds{1};
  static constexpr Duration longest_loan = std::chrono::microseconds{500};
  static constexpr int pause_per_loss = 100;
  static constexpr Duration memory = std::chrono::seconds{1};
  static constexpr int checks_per_clock_read = 16;
  static constexpr int most_skips = 511;

  /// Whoever it waits for may be waiting for this core. But a busy process would keep the core for
  /// a whole time slice, so such losses may take only a hundredth of the time. Returns the time.
  Duration yield(Duration before) {
    ::sched_yield();
    const Duration after = uptime();
    const Duration lost = after - before;
    if (lost > longest_loan) {
      const Duration earned = std::max(yields_from_, after - memory);
      yields_from_ = std::min(earned + pause_per_loss * lost, after + memory);
    }
    return after;
  }

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  Duration yields_from_{};
  int skips_ = 0;
  int skips_left_ = 0;
};

}  // namespace sakia::impl
