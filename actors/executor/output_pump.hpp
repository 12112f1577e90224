#pragma once

#include "executor/output_reader.hpp"
#include "net/loop.hpp"

#include <functional>
#include <utility>

namespace sakia::impl {

/// Has the loop relay what one executor prints: when its pipe is readable, and after each pause
/// that the rate limit asks for. It belongs to the loop's thread, and `output` must outlive it.
class OutputPump final : private Loop::Member {
 public:
  /// `relay` must read and log, and then call `adjust`.
  OutputPump(Loop& loop, const OutputReader& output, std::function<void()> relay)
      : loop_{loop}, output_{output}, relay_{std::move(relay)} {
    adjust();
    loop_.add(*this);
  }
  OutputPump(const OutputPump&) = delete;
  OutputPump& operator=(const OutputPump&) = delete;
  ~OutputPump() {
    watch(false);
    loop_.remove(*this);
  }

  /// After anything that may have read or logged. Throws `Error`.
  void adjust() {
    const Duration rest_end = output_.rests_until();
    const bool rests = rest_end != Duration{};
    alarm = rests ? loop_.clock().at(rest_end) : never;
    watch(!rests && !output_.is_closed());
  }

 private:
  void on_readable() override { relay_(); }
  void on_alarm() override { relay_(); }

  void watch(bool wanted) {
    if (wanted == is_watching_) return;
    if (wanted) {
      loop_.watch(output_.fd(), this);
    } else {
      loop_.unwatch(output_.fd());
    }
    is_watching_ = wanted;
  }

  Loop& loop_;
  const OutputReader& output_;
  std::function<void()> relay_;
  bool is_watching_ = false;
};

}  // namespace sakia::impl
