#pragma once

#include <atomic>
#include <cstdint>

namespace sakia::impl {

/// Lets threads use something until its owner closes it. Entering never blocks, so a thread that is
/// inside may enter again. Thread-safe; it must outlive the calls of those who pass it.
class Gate {
 public:
  /// Keeps `close` from returning. False if the gate was closed already.
  class Pass {
   public:
    explicit Pass(Gate& gate) : gate_{gate}, open_{(gate.state_.fetch_add(1) & closed) == 0} {}
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() {
      if (gate_.state_.fetch_sub(1) == (closed | 1)) gate_.state_.notify_all();
    }

    explicit operator bool() const { return open_; }

   private:
    Gate& gate_;
    bool open_;
  };

  /// Refuses new passes, and waits for the others to end.
  void close() {
    for (auto seen = state_.fetch_or(closed) | closed; seen != closed; seen = state_.load()) {
      state_.wait(seen);
    }
  }

  [[nodiscard]] bool is_closed() const { return (state_ & closed) != 0; }

 private:
  static constexpr std::uint32_t closed = 1U << 31U;

  std::atomic<std::uint32_t> state_{0};  ///< `closed`, and the number of passes.
};

}  // namespace sakia::impl
