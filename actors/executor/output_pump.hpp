#pragma once

#include "executor/output_reader.hpp"
#include "net/loop.hpp"

#include <functional>
#include <utility>

namespace sakia::impl {

/// Has the loop attend to what one executor prints: when its pipe is readable, and after each rest
/// that the pace asks for. It belongs to the loop's thread, and `output` must outlive it.
class OutputPump final : private Loop::Member {
 public:
  /// `router` reads and logs; `adjust` must follow it.
  OutputPump(Loop& loop, const OutputReader& output, std::function<void()> router)
      : loop_{loop}, output_{output}, router_{std::move(router)} {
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
  void on_readable() override { router_(); }
  void on_alarm() override { router_(); }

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
  std::function<void()> router_;
  bool is_watching_ = false;
};

}  // namespace sakia::impl
