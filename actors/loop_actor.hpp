#pragma once

#include <sakia/bucket_actor.hpp>
#include "actors/protocol.hpp"
#include "core/log.hpp"
#include "net/loop.hpp"

#include <caf/actor_system.hpp>
#include <caf/execution_unit.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#include <caf/send.hpp>
#include <caf/typed_event_based_actor.hpp>

#include <string>

namespace sakia::impl {

/// Why an actor has stopped, in words.
inline std::string describe_exit(caf::actor_system& system, const caf::error& reason) {
  if (reason && reason.context().match_elements<std::string>()) {
    return "threw: " + reason.context().get_as<std::string>(0);
  }
  return reason ? "stopped: " + system.render(reason) : "quit";
}

/// A typed CAF actor that runs on the node's loop in place of CAF's pool.
///
/// CAF hands a runnable actor to the execution unit of whoever woke it. This one always names a
/// unit of its own, which leads to the loop, and runs with a second one, which passes the ordinary
/// actors that it wakes back to the pool.
template <class Handle>
class LoopActor : public Handle::base, protected Loop::Member, private Loop::Job {
  using Base = typename Handle::base;

 public:
  LoopActor(caf::actor_config& config, Loop& loop)
      : Base{config}, loop_{loop}, to_loop_{*this}, to_pool_{this->home_system()} {
    // By default, an unmatched message or a failed request would stop the sender.
    this->set_default_handler([](caf::scheduled_actor* self, caf::message_view&) {
      log(LogLevel::error, std::string{"the "} + self->name() + " actor got an unknown message");
      return caf::result<caf::message>{caf::message{}};
    });
    this->set_error_handler([](caf::scheduled_actor*, caf::error&) {});
    this->set_exception_handler([](caf::scheduled_actor*, std::exception_ptr& thrown) {
      return detail::as_exit_reason(thrown);
    });
  }

  using Base::enqueue;
  void enqueue(caf::mailbox_element_ptr message, caf::execution_unit* /*waker*/) final {
    Base::enqueue(std::move(message), &to_loop_);
  }

  void launch(caf::execution_unit* /*spawner*/, bool lazy, bool hide) final {
    Base::launch(&to_loop_, lazy, hide);
  }

  void initialize() final {
    loop_.add(*this);
    Base::initialize();
  }

  void on_exit() final {
    has_stopped_ = true;
    loop_.remove(*this);
    stop();
  }

 protected:
  [[nodiscard]] Loop& loop() const { return loop_; }

  /// Called after each run of messages: the place to send what they have gathered.
  virtual void flush() {}
  /// Lets go of what it owns, and of other actors, since CAF keeps it for as long as they refer
  /// to it.
  virtual void stop() = 0;

  /// Has an actor whose interface includes `Tick` hear it.
  void tick() { Base::eq_impl(caf::make_message_id(), nullptr, &to_pool_, msg::Tick{}); }

  /// Runs `step` outside any message. If it throws, the actor stops as if a handler had.
  template <class Step>
  void guarded(Step step) {
    try {
      step();
    } catch (...) {
      this->send_exit(this->address(), detail::as_exit_reason(std::current_exception()));
    }
  }

 private:
  struct ToLoop final : caf::execution_unit {
    explicit ToLoop(LoopActor& owner) : execution_unit{&owner.home_system()}, actor{owner} {}
    void exec_later(caf::resumable* /*actor*/) override { actor.loop_.post(actor); }
    LoopActor& actor;
  };

  struct ToPool final : caf::execution_unit {
    explicit ToPool(caf::actor_system& system) : execution_unit{&system} {}
    void exec_later(caf::resumable* job) override { system().scheduler().enqueue(job); }
  };

  /// CAF has added a reference for this run, as it does for its own workers.
  void run() final {
    constexpr std::size_t messages_per_run = 1024;
    const auto result = this->resume(&to_pool_, messages_per_run);
    if (!has_stopped_) guarded([this] { flush(); });
    if (result == caf::resumable::resume_later) return loop_.post(*this);
    this->intrusive_ptr_release_impl();
  }

  Loop& loop_;
  ToLoop to_loop_;
  ToPool to_pool_;
  bool has_stopped_ = false;
};

}  // namespace sakia::impl
