// Where users' actors run when the node's clock is fake.
#pragma once

#include "net/loop.hpp"

#include <caf/detail/simple_actor_clock.hpp>
#include <caf/execution_unit.hpp>
#include <caf/resumable.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>

#include <deque>
#include <mutex>
#include <utility>

namespace sakia::impl {

/// CAF's clock, at the time that it was last given. Thread-safe, for actors with their own threads.
class FakeActorClock final : public caf::detail::simple_actor_clock {
  using Base = caf::detail::simple_actor_clock;

 public:
  /// Delivers what is due by then.
  void move_to(Time time) {
    const std::lock_guard lock{mutex_};
    now_ = time_point{time.time_since_epoch()};
    trigger_expired_timeouts();
  }
  [[nodiscard]] Time next_timer() const {
    const std::lock_guard lock{mutex_};
    return schedule().empty() ? never : Time{schedule().begin()->first.time_since_epoch()};
  }

  time_point now() const noexcept override {
    const std::lock_guard lock{mutex_};
    return now_;
  }
  void set_ordinary_timeout(time_point due, caf::abstract_actor* self, caf::atom_value type,
                            std::uint64_t id) override {
    const std::lock_guard lock{mutex_};
    Base::set_ordinary_timeout(due, self, type, id);
  }
  void set_multi_timeout(time_point due, caf::abstract_actor* self, caf::atom_value type,
                         std::uint64_t id) override {
    const std::lock_guard lock{mutex_};
    Base::set_multi_timeout(due, self, type, id);
  }
  void set_request_timeout(time_point due, caf::abstract_actor* self, caf::message_id id) override {
    const std::lock_guard lock{mutex_};
    Base::set_request_timeout(due, self, id);
  }
  void cancel_ordinary_timeout(caf::abstract_actor* self, caf::atom_value type) override {
    const std::lock_guard lock{mutex_};
    Base::cancel_ordinary_timeout(self, type);
  }
  void cancel_request_timeout(caf::abstract_actor* self, caf::message_id id) override {
    const std::lock_guard lock{mutex_};
    Base::cancel_request_timeout(self, id);
  }
  void cancel_timeouts(caf::abstract_actor* self) override {
    const std::lock_guard lock{mutex_};
    Base::cancel_timeouts(self);
  }
  void schedule_message(time_point due, caf::strong_actor_ptr receiver,
                        caf::mailbox_element_ptr content) override {
    const std::lock_guard lock{mutex_};
    Base::schedule_message(due, std::move(receiver), std::move(content));
  }
  void schedule_message(time_point due, caf::group target, caf::strong_actor_ptr sender,
                        caf::message content) override {
    const std::lock_guard lock{mutex_};
    Base::schedule_message(due, std::move(target), std::move(sender), std::move(content));
  }
  void cancel_all() override {
    const std::lock_guard lock{mutex_};
    // An actor that loses its last owner here cancels its timers, so the schedule is whole by then.
    const schedule_map cancelled = std::exchange(schedule_, {});
    actor_lookup_.clear();
  }

 private:
  mutable std::recursive_mutex mutex_;
  time_point now_;
};

/// In place of CAF's pool: runs actors on the loop, by its `app_time`. So that time moves on only
/// when they have no message left, and stops at each of their timers.
class FakeClockPool final : public caf::scheduler::abstract_coordinator,
                            private Loop::Member,
                            private Loop::Job {
 public:
  FakeClockPool(caf::actor_system& system, Loop& loop)
      : abstract_coordinator{system}, loop_{loop}, unit_{system} {}

  // On the loop's thread. Actors run only between these two calls.
  void join_loop() { loop_.add(*this); }
  void leave_loop() {
    loop_.remove(*this);
    const std::lock_guard lock{mutex_};
    has_left_ = true;
  }

  void enqueue(caf::resumable* actor) override {
    const std::lock_guard lock{mutex_};
    ready_.push_back(actor);
    if (!has_left_ && !std::exchange(is_posted_, true)) loop_.post(*this);
  }
  caf::actor_clock& clock() noexcept override { return clock_; }

 private:
  struct Unit final : caf::execution_unit {
    explicit Unit(caf::actor_system& system) : execution_unit{&system} {}
    void exec_later(caf::resumable* actor) override { system().scheduler().enqueue(actor); }
  };

  std::deque<caf::resumable*> take_ready() {
    const std::lock_guard lock{mutex_};
    is_posted_ = false;
    return std::exchange(ready_, {});
  }

  void run() override {
    constexpr std::size_t messages_per_run = 1024;
    on_alarm();
    for (caf::resumable* actor : take_ready()) {
      if (actor->resume(&unit_, messages_per_run) == caf::resumable::resume_later) {
        enqueue(actor);
      } else {
        intrusive_ptr_release(actor);
      }
    }
    on_alarm();  // For timers with no delay.
  }

  void on_alarm() override { clock_.move_to(loop_.app_time()); }
  [[nodiscard]] Duration until_timer() const override {
    const Time next = clock_.next_timer();
    return next == never ? Duration::max() : next - loop_.app_time();
  }

  void stop() override {
    clock_.cancel_all();
    for (auto left = take_ready(); !left.empty(); left = take_ready()) {
      for (caf::resumable* actor : left) cleanup_and_release(actor);
    }
    stop_actors();
  }

  Loop& loop_;
  Unit unit_;
  FakeActorClock clock_;
  std::mutex mutex_;
  std::deque<caf::resumable*> ready_;
  bool is_posted_ = false;
  bool has_left_ = false;
};

}  // namespace sakia::impl
