#pragma once

#include "net/async/async.hpp"
#include "net/async/thread_pool.hpp"
#include "net/inbox.hpp"
#include "net/loop.hpp"

#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace sakia::impl {

/// Runs the jobs, timers and coroutines of state that lives on a loop, one at a time, and reports
/// what they throw to a supervisor. Its calls are for the loop's thread, unless they say otherwise.
class Strand final : Loop::Member {
 public:
  using Job = std::function<void()>;
  using Timer = std::pair<Time, std::uint64_t>;

  /// On another thread. `on_failure` gets the cause of an exception that nothing has handled.
  Strand(Loop& loop, std::function<void(const std::string&)> on_failure);
  Strand(const Strand&) = delete;
  ~Strand() { close(); }

  /// Any thread may call it. Jobs run in order.
  template <class Action>
  void post(Action action) {
    inbox_->post([this, action = std::move(action)]() mutable { guarded(action); });
  }
  /// Makes a callback that any thread may call once. It posts `handler` with its arguments.
  template <class Handler>
  auto on_loop(Handler handler) {
    return [this, handler = std::move(handler)](auto... arguments) mutable {
      this->post([handler = std::move(handler), arguments...]() mutable { handler(arguments...); });
    };
  }

  Timer after(Duration delay, Job job);
  void cancel(Timer timer) { timers_.erase(timer); }

  /// Runs the coroutine now, as far as its first wait, and the rest in later jobs.
  void spawn(Async<> coroutine);
  /// Calls `begin` with a callback, and goes on once any thread has called that.
  Async<> until_called(std::function<void(Job)> begin);
  Async<> sleep(Duration time);
  /// Runs `work` on the pool, and throws what it throws. It may use the waiting coroutine's
  /// variables, but nothing that the loop can change meanwhile.
  Async<> run(ThreadPool& pool, Job work);

  // These block, and are for other threads.

  /// Runs the coroutine to its end, and throws what it throws.
  void wait(Async<> coroutine);
  /// Fires every timer at once from now on, and waits until no coroutine or timer is left.
  void finish();
  /// Leaves the loop. Later jobs are dropped.
  void close();

 private:
  struct Detached;

  template <class Action>
  void guarded(Action& action) {
    try {
      action();
    } catch (const std::exception& error) {
      on_failure_(error.what());
    }
  }
  Detached supervise(Async<> coroutine);
  void on_alarm() override;
  /// Sets the alarm, and lets `finish` return if nothing is left.
  void after_change();

  Loop& loop_;
  const std::function<void(const std::string&)> on_failure_;
  const std::shared_ptr<Inbox> inbox_;
  std::map<Timer, Job> timers_;
  std::uint64_t timer_count_ = 0;
  std::uint64_t open_coroutines_ = 0;
  bool is_finishing_ = false;
  std::optional<std::promise<void>> finished_;
  bool is_closed_ = false;
};

}  // namespace sakia::impl
