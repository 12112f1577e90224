#pragma once

#include "net/http/http_server.hpp"
#include "net/loop.hpp"
#include "net/run_on.hpp"

#include <atomic>
#include <functional>
#include <future>
#include <optional>
#include <utility>

namespace sakia::impl {

/// Runs an `HttpServer`, or what is driven as one is, on a node's loop, so that a call wakes no
/// thread between its socket and its executor. Its owner is another thread.
template <class Driven>
class OnLoop : private Loop::Member, private Loop::Job {
 public:
  explicit OnLoop(Loop& loop) : loop_{loop} {}
  OnLoop(const OnLoop&) = delete;
  ~OnLoop() { stop({}); }

  /// Once, with its constructor's arguments but the last. What they refer to must live until
  /// `stop`.
  template <class... Arguments>
  void start(Arguments&&... arguments) {
    run_on(loop_, [&] {
      driven_.emplace(std::forward<Arguments>(arguments)..., [this] { wake(); });
      loop_.add(*this);
      loop_.watch(driven_->fd(), this);
      loop_.spin_on_descriptors();
    });
  }

  /// Has it stop, and returns once it has, or after `patience`.
  void finish(Duration patience) {
    if (!driven_ || std::exchange(is_finishing_, true)) return;
    std::future<void> stopped;
    run_on(loop_, [&] {
      stopped = stopped_.emplace().get_future();
      driven_->stop();
      after_work();
    });
    stopped.wait_for(patience);
  }

  /// The same, and then it is destroyed.
  void stop(Duration patience) {
    if (!driven_) return;
    finish(patience);
    run_on(loop_, [this] {
      loop_.unwatch(driven_->fd());
      loop_.remove(*this);
      driven_.reset();
    });
    run_on(loop_, [] {});  // A last wake may be queued before it.
  }

  /// Between `start` and `stop`. Only the loop's thread may call what it gives.
  [[nodiscard]] Driven& get() { return *driven_; }
  [[nodiscard]] bool has_started() const { return driven_.has_value(); }

 private:
  void wake() {
    if (!is_posted_.exchange(true)) loop_.post(*this);
  }

  void run() final {
    is_posted_ = false;
    if (driven_) on_alarm();
  }

  void on_readable() final {
    driven_->poll();
    after_work();
  }

  void on_alarm() final {
    driven_->work();
    after_work();
  }

  void after_work() {
    const Duration deadline = driven_->deadline();
    alarm = deadline == Duration::max() ? never : loop_.clock().at(deadline);
    if (stopped_ && driven_->has_stopped()) std::exchange(stopped_, std::nullopt)->set_value();
  }

  Loop& loop_;
  std::optional<Driven> driven_;
  std::atomic<bool> is_posted_{false};
  bool is_finishing_ = false;
  std::optional<std::promise<void>> stopped_;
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
