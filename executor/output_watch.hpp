// An executor's side of a server's capture of what functions print.
#pragma once

#include "core/fd.hpp"

#include <atomic>
#include <cstdint>

namespace sakia::impl {

/// Makes C's and C++'s standard streams keep nothing back, so that a crash loses no words.
void unbuffer_standard_streams();

/// Makes a pipe this process's standard output and error, and tells with no system call whether
/// anything was written to it, by any thread or child. It lasts as long as the process.
///
/// It keeps an asynchronous poll on the pipe. The kernel completes that within the writer's own
/// call, in a ring that is mapped here. A signal would tell the same, but it would cut a function's
/// sleeps and long writes short. The price is that the process takes some 30 ms longer to end.
class OutputWatch {
 public:
  /// Throws `Error`.
  OutputWatch(Fd read_end, const Fd& write_end);

  /// Since the last `reset`. Always true where the kernel has refused the poll.
  [[nodiscard]] bool may_have_printed() const {
    return !is_polling_ || ring_->tail.load(std::memory_order_acquire) != ring_->head;
  }
  /// Once the pipe has been read.
  void reset();

 private:
  /// The start of the kernel's `aio_ring`, whose address is the context.
  struct Ring {
    std::uint32_t id;
    std::uint32_t size;
    std::uint32_t head;
    std::atomic<std::uint32_t> tail;
  };

  void poll();

  Fd pipe_;
  const Ring* ring_ = nullptr;
  bool is_polling_ = false;
};

}  // namespace sakia::impl
