#include "net/link/inline_actor_system.hpp"

#include "core/ids.hpp"

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/detail/simple_actor_clock.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#include <caf/send.hpp>

#include <cstring>
#include <deque>
#include <limits>

namespace sakia::impl {
namespace {

/// Queues every actor that has mail, until `try_run_once`. It watches no socket.
class InlineMultiplexer final : public caf::io::network::default_multiplexer {
 public:
  using default_multiplexer::default_multiplexer;

  void exec_later(caf::resumable* job) override {
    jobs_.emplace_back(job, false);
    if (on_mail) on_mail();
  }

  bool try_run_once() override {
    if (jobs_.empty()) return false;
    const caf::intrusive_ptr<caf::resumable> job = std::move(jobs_.front());
    jobs_.pop_front();
    job->resume(this, std::numeric_limits<std::size_t>::max());
    return true;
  }

  std::function<void()> on_mail;

 private:
  std::deque<caf::intrusive_ptr<caf::resumable>> jobs_;
};

InlineMultiplexer& multiplexer_of(caf::actor_system& system) {
  return static_cast<InlineMultiplexer&>(system.middleman().backend());
}

void run_until_quiet(caf::actor_system& system) {
  while (multiplexer_of(system).try_run_once()) {
  }
}

caf::behavior ignore_everything(caf::event_based_actor* self) {
  self->set_default_handler([](caf::scheduled_actor*, caf::message_view&) {
    return caf::result<caf::message>{caf::message{}};
  });
  return {[](caf::unit_t) {}};
}

/// Replaces CAF's thread pool. Its timers never fire, so actors must not use timeouts.
class InlineScheduler final : public caf::scheduler::abstract_coordinator {
 public:
  using abstract_coordinator::abstract_coordinator;

  void enqueue(caf::resumable* job) override { system_.middleman().backend().exec_later(job); }
  caf::actor_clock& clock() noexcept override { return clock_; }
  [[nodiscard]] bool detaches_utility_actors() const override { return false; }

  void start() override {
    utility_actors_[printer_id] = system_.spawn<caf::hidden + caf::lazy_init>(ignore_everything);
  }

  void stop() override {
    caf::anon_send_exit(utility_actors_[printer_id], caf::exit_reason::kill);
    run_until_quiet(system_);
  }

 private:
  caf::detail::simple_actor_clock clock_;
};

struct InlineConfig : caf::actor_system_config {
  explicit InlineConfig(const std::function<void(caf::actor_system_config&)>& add_types) {
    module_factories.emplace_back([](caf::actor_system& of) { return new InlineScheduler{of}; });
    load<caf::io::middleman, InlineMultiplexer>();
    set("middleman.manual-multiplexing", true);
    set("middleman.attach-utility-actors", true);
    set("middleman.workers", 0);
    set("logger.verbosity", caf::atom("quiet"));
    add_types(*this);
  }
};

}  // namespace

struct InlineActorSystem::State {
  InlineConfig config;
  caf::actor_system system{config};
};

InlineActorSystem::InlineActorSystem(
    const std::function<void(caf::actor_system_config&)>& add_types, std::function<void()> on_mail)
    : state_{new State{InlineConfig{add_types}}} {
  caf::actor_system& system = state_->system;
  // CAF has left this thread a share of its logger, which is not for another system's actors.
  CAF_SET_LOGGER_SYS(nullptr);
  run_until_quiet(system);
  // Peers have no business with these.
  for (const auto name : {caf::atom("SpawnServ"), caf::atom("ConfigServ")}) {
    system.registry().erase(name);
  }
  // CAF derives its ID from the machine and the PID, which containers can share, and hangs up on
  // a peer that has the same. It has no setting for this.
  caf::node_id::default_data::host_id_type host{1};
  const std::uint64_t random = random_origin();
  std::memcpy(&host[1], &random, sizeof random);
  const_cast<caf::node_id&>(system.node()) = caf::make_node_id(1, host);
  multiplexer_of(system).on_mail = std::move(on_mail);
}

InlineActorSystem::~InlineActorSystem() { multiplexer_of(get()).on_mail = nullptr; }

caf::actor_system& InlineActorSystem::get() { return state_->system; }

void InlineActorSystem::run() { run_until_quiet(get()); }

}  // namespace sakia::impl
