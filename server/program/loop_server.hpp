#pragma once

#include "core/clock.hpp"
#include "net/http/http_server.hpp"
#include "net/loop.hpp"
#include "net/run_on.hpp"

#include <chrono>
#include <optional>
#include <thread>
#include <utility>

namespace sakia::impl {

/// Lets another thread own an `HttpServer`, an `Edge` or a `Gateway`. They live on a node's loop,
/// so that a call wakes no thread between its socket and its executor.
template <class Part>
class OnLoop {
 public:
  explicit OnLoop(Loop& loop) : loop_{loop} {}
  OnLoop(const OnLoop&) = delete;
  ~OnLoop() { stop({}); }

  /// Once, with the arguments that its constructor takes after the loop. What they refer to must
  /// live until `stop`.
  template <class... Arguments>
  void start(Arguments&&... arguments) {
    run_on(loop_, [&] { part_.emplace(loop_, std::forward<Arguments>(arguments)...); });
  }

  /// Tells it to stop, and returns once it has, or after `patience`.
  void finish(Duration patience) {
    if (!part_ || std::exchange(is_finishing_, true)) return;
    const Duration deadline = uptime() + patience;
    run_on(loop_, [this] { part_->stop(); });
    while (!has_stopped() && uptime() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds{2});
    }
  }

  /// The same, and then it is destroyed.
  void stop(Duration patience) {
    if (!part_) return;
    finish(patience);
    run_on(loop_, [this] { part_.reset(); });
  }

  /// Between `start` and `stop`. Only the loop's thread may call what it gives.
  [[nodiscard]] Part& get() { return *part_; }
  [[nodiscard]] bool has_started() const { return part_.has_value(); }

 private:
  bool has_stopped() {
    bool answer = false;
    run_on(loop_, [&] { answer = part_->has_stopped(); });
    return answer;
  }

  Loop& loop_;
  std::optional<Part> part_;
  bool is_finishing_ = false;
};

class LoopServer final : public OnLoop<HttpServer> {
 public:
  using OnLoop::OnLoop;

  /// Only for a handler.
  [[nodiscard]] HttpStatistics statistics() {
    return has_started() ? get().statistics() : HttpStatistics{};
  }
};

}  // namespace sakia::impl
