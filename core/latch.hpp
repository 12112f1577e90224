#pragma once

#include <sakia/time.hpp>

#include <atomic>
#include <cstdint>
#include <optional>

namespace sakia::impl {

/// Opens once, for any number of waiting threads. Thread-safe.
class Latch {
 public:
  /// While one lives, its thread wakes nobody for the latches that it opens. A client that waits
  /// for one request after another is then woken once for all that end together.
  class Batch {
   public:
    Batch();
    Batch(const Batch&) = delete;
    Batch& operator=(const Batch&) = delete;
    ~Batch();

    /// Wakes those whom this thread has passed over so far.
    static void flush();
  };

  /// Costs no system call unless somebody waits.
  void open();

  [[nodiscard]] bool is_open() const { return state_.load(std::memory_order_acquire) == opened; }

  /// Returns whether it opened within `limit`.
  bool wait(std::optional<Duration> limit);

 private:
  enum State : std::uint32_t { shut, awaited, opened };

  std::atomic<State> state_{shut};  ///< A futex.
};

}  // namespace sakia::impl
