#include "net/link/remote_actors.hpp"

#include <sakia/error.hpp>
#include "core/ids.hpp"
#include "core/limits.hpp"

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/detail/simple_actor_clock.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/default_multiplexer.hpp>
#include <caf/io/scribe.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#include <caf/send.hpp>

#include <cstring>
#include <set>
#include <vector>

namespace sakia::impl {
namespace {

/// BASP finds a published actor by a port's number, which need not be a real one.
constexpr std::uint16_t published_port = 1;
/// With room for what BASP puts around a part.
constexpr std::size_t largest_frame = MessagePart::largest + limits::kib;

/// Queues every actor that has mail, until `try_run_once`. It watches no socket.
class InlineMultiplexer final : public caf::io::network::default_multiplexer {
 public:
  using default_multiplexer::default_multiplexer;

  void exec_later(caf::resumable* job) override { jobs_.emplace_back(job, false); }

  bool try_run_once() override {
    if (jobs_.empty()) return false;
    const caf::intrusive_ptr<caf::resumable> job = std::move(jobs_.front());
    jobs_.pop_front();
    job->resume(this, std::numeric_limits<std::size_t>::max());
    return true;
  }

 private:
  std::deque<caf::intrusive_ptr<caf::resumable>> jobs_;
};

void run_until_quiet(caf::actor_system& system) {
  while (system.middleman().backend().try_run_once()) {
  }
}

caf::behavior ignore_everything(caf::event_based_actor* self) {
  self->set_default_handler([](caf::scheduled_actor*, caf::message_view&) {
    return caf::result<caf::message>{caf::message{}};
  });
  return {[](caf::unit_t) {}};
}

/// In place of the thread pool. Its clock never rings: the link keeps the deadlines.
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
  InlineConfig() {
    module_factories.emplace_back([](caf::actor_system& of) { return new InlineScheduler{of}; });
    load<caf::io::middleman, InlineMultiplexer>();
    set("middleman.manual-multiplexing", true);
    set("middleman.attach-utility-actors", true);
    set("middleman.workers", 0);
    set("logger.verbosity", caf::atom("quiet"));
  }
};

/// What a broker takes for a socket.
class BufferScribe final : public caf::io::scribe {
 public:
  BufferScribe() : scribe{caf::io::connection_handle::from_int(1)} {}

  /// BASP always asks for an exact size.
  void configure_read(caf::io::receive_policy::config config) override { wanted = config.second; }
  std::vector<char>& rd_buf() override { return in; }
  std::vector<char>& wr_buf() override { return out; }
  void graceful_shutdown() override { detach(nullptr, false); }
  void ack_writes(bool) override {}
  void flush() override {}
  void add_to_loop() override {}
  void remove_from_loop() override {}
  [[nodiscard]] std::string addr() const override { return {}; }
  [[nodiscard]] std::uint16_t port() const override { return published_port; }

  std::size_t wanted = 0;
  std::vector<char> in;
  std::vector<char> out;
};

}  // namespace

struct RemoteActors::System {
  InlineConfig config;
  caf::actor_system system{config};
};

RemoteActors::RemoteActors() : system_{std::make_unique<System>()} {
  caf::actor_system& system = system_->system;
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
}

RemoteActors::~RemoteActors() = default;

struct Conversation::State {
  /// The caller's actor opens with its own handle. After that, both send parts.
  caf::behavior behave(caf::event_based_actor* self, bool is_caller) {
    self->set_default_handler([this](caf::scheduled_actor*, caf::message_view&) {
      is_broken = true;
      return caf::result<caf::message>{caf::message{}};
    });
    if (is_caller) {
      self->request(broker, caf::infinite, caf::connect_atom_v, caf::io::scribe_ptr{scribe},
                    published_port)
          .then(
              [this, self](const caf::node_id&, const caf::strong_actor_ptr& found,
                           const std::set<std::string>&) {
                other = caf::actor_cast<caf::actor>(found);
                caf::anon_send(other, caf::actor_cast<caf::actor>(self));
              },
              [this](const caf::error&) { is_broken = true; });
    } else {
      caf::anon_send(broker, caf::publish_atom_v, caf::io::scribe_ptr{scribe}, published_port,
                     caf::actor_cast<caf::strong_actor_ptr>(self), std::set<std::string>{});
    }
    return {
        [this](const caf::actor& caller) {
          is_broken |= static_cast<bool>(other);
          other = caller;
        },
        [this](bool is_last, std::string& bytes) {
          heard.push_back({is_last, std::move(bytes)});
        },
    };
  }

  caf::actor_system& system;
  caf::intrusive_ptr<BufferScribe> scribe = caf::make_counted<BufferScribe>();
  caf::actor broker;
  caf::actor own;
  caf::actor other;
  std::deque<MessagePart> heard;
  std::size_t sent = 0;  ///< Of `scribe->out`.
  bool is_broken = false;
};

Conversation::Conversation(RemoteActors& actors, bool is_caller)
    : state_{new State{actors.system_->system}} {
  State& state = *state_;
  caf::actor_config config{&state.system.middleman().backend()};
  state.broker = state.system.spawn_class<caf::io::basp_broker, caf::hidden>(config);
  state.own = state.system.spawn<caf::hidden>(
      [&state, is_caller](caf::event_based_actor* self) { return state.behave(self, is_caller); });
  run_until_quiet(state.system);
}

Conversation::~Conversation() {
  for (const caf::actor& actor : {state_->own, state_->broker}) {
    caf::anon_send_exit(actor, caf::exit_reason::kill);
    run_until_quiet(state_->system);
  }
}

bool Conversation::is_open() const { return static_cast<bool>(state_->other); }

void Conversation::say(MessagePart part) {
  caf::anon_send(state_->other, part.is_last, std::move(part.bytes));
  run_until_quiet(state_->system);
}

std::deque<MessagePart>& Conversation::heard() { return state_->heard; }

void Conversation::receive(std::string_view bytes) {
  BufferScribe& scribe = *state_->scribe;
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, scribe.wanted - scribe.in.size());
    scribe.in.insert(scribe.in.end(), part.begin(), part.end());
    bytes.remove_prefix(part.size());
    if (scribe.in.size() < scribe.wanted) return;
    scribe.consume(&state_->system.middleman().backend(), nullptr, scribe.in.size());
    scribe.in.clear();
    run_until_quiet(state_->system);
    if (scribe.detached() || state_->is_broken) throw Error{"it broke the protocol"};
    if (scribe.wanted > largest_frame) throw Error{"it sent too large a message"};
  }
}

std::string_view Conversation::unsent() const {
  const std::vector<char>& out = state_->scribe->out;
  return std::string_view{out.data(), out.size()}.substr(state_->sent);
}

void Conversation::mark_sent(std::size_t size) {
  std::vector<char>& out = state_->scribe->out;
  state_->sent += size;
  if (state_->sent < out.size() - state_->sent) return;
  out.erase(out.begin(), out.begin() + static_cast<std::ptrdiff_t>(std::exchange(state_->sent, 0)));
}

}  // namespace sakia::impl
