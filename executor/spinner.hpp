#pragma once

#include "core/clock.hpp"

#include <algorithm>
#include <chrono>

namespace sakia::impl {

/// Waits briefly without sleeping, since waking a process costs ten times a hop. It never yields
/// the core, which beside busy processes would cost a time slice. After each wait in vain it skips
/// twice as many, so that it gives up on an idle or contended machine.
class Spinner {
 public:
  /// Returns whether `ready()` became true.
  template <class Ready>
  bool wait(Ready ready) {
    if (skips_left_ > 0) {
      --skips_left_;
      return false;
    }
    const Duration end = uptime() + patience;
    do {
      for (int i = 0; i < checks_per_clock_read; ++i) {
        if (ready()) {
          skips_ /= 2;
          return true;
        }
        relax();
      }
    } while (uptime() < end);
    skips_ = std::min(2 * skips_ + 1, most_skips);
    skips_left_ = skips_ / 2;
    return false;
  }

 private:
  /// Longer than the other side takes to wake, or two sleepers would never get back to spinning.
  static constexpr Duration patience = std::chrono::microseconds{60};
  static constexpr int checks_per_clock_read = 16;
  static constexpr int most_skips = 511;

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  int skips_ = 0;
  int skips_left_ = 0;
};

}  // namespace sakia::impl
