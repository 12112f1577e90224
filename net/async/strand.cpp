#include "net/async/strand.hpp"

#include "net/run_on.hpp"

namespace sakia::impl {
namespace {

class CallbackAwaiter : public std::suspend_always {
 public:
  CallbackAwaiter(Strand& strand, const std::function<void(Strand::Job)>& begin)
      : strand_{strand}, begin_{begin} {}

  void await_suspend(std::coroutine_handle<> coroutine) const {
    begin_(strand_.on_loop([coroutine] { coroutine.resume(); }));
  }

 private:
  Strand& strand_;
  const std::function<void(Strand::Job)>& begin_;
};

Async<> fulfil(Async<> coroutine, std::promise<void> promise) {
  try {
    Async<> owned = std::move(coroutine);
    co_await owned;
  } catch (const std::exception&) {
    promise.set_exception(std::current_exception());
    co_return;
  }
  promise.set_value();
}

}  // namespace

/// A coroutine that starts at once and frees itself at its end.
struct Strand::Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Strand::Strand(Loop& loop, std::function<void(const std::string&)> on_failure)
    : loop_{loop}, on_failure_{std::move(on_failure)}, inbox_{std::make_shared<Inbox>(loop)} {
  run_on(loop_, [this] { loop_.add(*this); });
}

Strand::Timer Strand::after(Duration delay, Job job) {
  const Timer timer{later(loop_.now(), delay), ++timer_count_};
  timers_.emplace(timer, std::move(job));
  after_change();
  return timer;
}

void Strand::on_alarm() {
  // A timer that one of these sets waits for the next turn, so the loop is never held up.
  const std::uint64_t newest = timer_count_;
  const Time now = is_finishing_ ? never : loop_.now();
  while (!timers_.empty()) {
    const auto [due, number] = timers_.begin()->first;
    if (due > now || number > newest) break;
    const auto timer = timers_.extract(timers_.begin());
    guarded(timer.mapped());
  }
  after_change();
}

void Strand::after_change() {
  if (!timers_.empty()) {
    alarm = is_finishing_ ? Time{} : timers_.begin()->first.first;
  } else if (finished_ && open_coroutines_ == 0) {
    std::exchange(finished_, std::nullopt)->set_value();
  }
}

void Strand::spawn(Async<> coroutine) { supervise(std::move(coroutine)); }

Strand::Detached Strand::supervise(Async<> coroutine) {
  ++open_coroutines_;
  try {
    Async<> owned = std::move(coroutine);
    co_await owned;
  } catch (const std::exception& error) {
    on_failure_(error.what());
  }
  --open_coroutines_;
  after_change();
}

Async<> Strand::until_called(std::function<void(Job)> begin) {
  CallbackAwaiter called{*this, begin};
  co_await called;
}

Async<> Strand::sleep(Duration time) {
  return until_called([this, time](Job done) { after(time, std::move(done)); });
}

Async<> Strand::run(ThreadPool& pool, Job work) {
  std::exception_ptr failure;
  const auto begin = [&](Job done) {
    pool.post([&work, &failure, done = std::move(done)] {
      try {
        work();
      } catch (...) {
        failure = std::current_exception();
      }
      done();
    });
  };
  co_await until_called(begin);
  if (failure) std::rethrow_exception(failure);
}

void Strand::wait(Async<> coroutine) {
  std::promise<void> promise;
  std::future<void> ended = promise.get_future();
  run_on(loop_, [&] { spawn(fulfil(std::move(coroutine), std::move(promise))); });
  ended.get();
}

void Strand::finish() {
  std::future<void> finished;
  run_on(loop_, [&] {
    is_finishing_ = true;
    finished = finished_.emplace().get_future();
    after_change();
  });
  finished.wait();
}

void Strand::close() {
  if (std::exchange(is_closed_, true)) return;
  run_on(loop_, [this] {
    inbox_->close();
    timers_.clear();
    loop_.remove(*this);
  });
}

}  // namespace sakia::impl
