#include "net/link/basp_connection.hpp"

#include <sakia/error.hpp>
#include "core/limits.hpp"

#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/io/basp_broker.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/scribe.hpp>
#include <caf/send.hpp>

#include <deque>
#include <set>
#include <utility>
#include <vector>

namespace sakia::impl {
namespace {

namespace basp = caf::io::basp;

/// BASP finds a published actor by a port's number, which need not be a real one.
constexpr std::uint16_t published_port = 1;
/// Output waits in chunks of about this size, so that a long backlog is never copied.
constexpr std::size_t basp_chunk_size = 64 * limits::kib;

/// What the broker takes for a socket.
class BufferScribe final : public caf::io::scribe {
 public:
  BufferScribe() : scribe{caf::io::connection_handle::from_int(1)} {}

  /// BASP always asks for an exact size.
  void configure_read(caf::io::receive_policy::config config) override { wanted = config.second; }
  std::vector<char>& rd_buf() override { return in; }
  std::vector<char>& wr_buf() override { return out_; }
  void graceful_shutdown() override { detach(nullptr, false); }
  void ack_writes(bool) override {}
  void add_to_loop() override {}
  void remove_from_loop() override {}
  [[nodiscard]] std::string addr() const override { return {}; }
  [[nodiscard]] std::uint16_t port() const override { return published_port; }

  /// BASP calls it after each message that it has written.
  void flush() override {
    const std::size_t size = out_.size() - flushed_;
    if (size == 0) return;
    if (on_output) on_output(waiting_, size);
    waiting_ += size;
    if (out_.size() >= basp_chunk_size) full_.push_back(std::exchange(out_, {}));
    flushed_ = out_.size();
  }

  [[nodiscard]] std::string_view unsent() const {
    const std::vector<char>& oldest = full_.empty() ? out_ : full_.front();
    return std::string_view{oldest.data(), oldest.size()}.substr(sent_);
  }

  void mark_sent(std::size_t size) {
    waiting_ -= size;
    sent_ += size;
    if (!unsent().empty()) return;
    sent_ = 0;
    full_.empty() ? out_.clear() : full_.pop_front();
    flushed_ = out_.size();
  }

  BaspConnection::OnOutput on_output;
  std::size_t wanted = 0;
  std::vector<char> in;

 private:
  std::deque<std::vector<char>> full_;
  std::vector<char> out_;    ///< Follows `full_`.
  std::size_t flushed_ = 0;  ///< Of `out_`.
  std::size_t sent_ = 0;     ///< Of the oldest chunk.
  std::uint64_t waiting_ = 0;
};

}  // namespace

struct BaspConnection::State {
  /// The called side publishes its greeter. The caller's greeter sends that one its local actor,
  /// and gets the other local actor back.
  caf::behavior greet(caf::event_based_actor* self, bool is_caller) {
    self->set_default_handler([this](caf::scheduled_actor*, caf::message_view&) {
      is_broken = true;
      return caf::result<caf::message>{caf::message{}};
    });
    if (is_caller) {
      self->request(broker, caf::infinite, caf::connect_atom_v, caf::io::scribe_ptr{scribe},
                    published_port)
          .then(
              [this, self](const caf::node_id&, const caf::strong_actor_ptr& published,
                           const std::set<std::string>&) {
                self->send(caf::actor_cast<caf::actor>(published), local);
              },
              [this](const caf::error&) { is_broken = true; });
    } else {
      caf::anon_send(broker, caf::publish_atom_v, caf::io::scribe_ptr{scribe}, published_port,
                     caf::actor_cast<caf::strong_actor_ptr>(self), std::set<std::string>{});
    }
    return {[this, self, is_caller](const caf::strong_actor_ptr& theirs) {
      is_broken |= remote || !theirs || theirs->node() == local->node();
      if (is_broken) return;
      remote = theirs;
      if (!is_caller) self->send(caf::actor_cast<caf::actor>(self->current_sender()), local);
    }};
  }

  /// BASP drops a message that it cannot read or deliver, and says nothing. This tells, from the
  /// frame that the broker has just had and before any actor has run.
  [[nodiscard]] bool has_dropped_message() const {
    const basp::endpoint_context& last =
        *caf::actor_cast<caf::io::basp_broker*>(broker)->this_context;
    const bool is_message = last.hdr.operation == basp::message_type::direct_message ||
                            last.hdr.operation == basp::message_type::routed_message;
    // Each broker asks once for the spawn server, by name, and needs no answer.
    if (last.cstate != basp::await_header || !is_message ||
        last.hdr.has(basp::header::named_receiver_flag)) {
      return false;
    }
    const auto& mailbox = caf::actor_cast<caf::scheduled_actor*>(local)->mailbox();
    return mailbox.blocked() || mailbox.closed();
  }

  InlineActorSystem& actors;
  const caf::strong_actor_ptr local;
  const caf::intrusive_ptr<BufferScribe> scribe = caf::make_counted<BufferScribe>();
  caf::io::network::multiplexer* const context = &actors.get().middleman().backend();
  caf::actor broker{};
  caf::actor greeter{};
  caf::strong_actor_ptr remote{};
  bool is_broken = false;
};

BaspConnection::BaspConnection(InlineActorSystem& actors, bool is_caller,
                               caf::strong_actor_ptr local, OnOutput on_output)
    : state_{new State{actors, std::move(local)}} {
  State& state = *state_;
  state.scribe->on_output = std::move(on_output);
  caf::actor_config config{state.context};
  state.broker = actors.get().spawn_class<caf::io::basp_broker, caf::hidden>(config);
  state.greeter = actors.get().spawn<caf::hidden>(
      [&state, is_caller](caf::event_based_actor* self) { return state.greet(self, is_caller); });
  actors.run();
}

BaspConnection::~BaspConnection() {
  state_->scribe->on_output = nullptr;
  for (const caf::actor& actor :
       {caf::actor_cast<caf::actor>(state_->local), state_->greeter, state_->broker}) {
    caf::anon_send_exit(actor, caf::exit_reason::kill);
    state_->actors.run();
  }
}

bool BaspConnection::has_remote() const { return state_->remote != nullptr; }

void BaspConnection::introduce() {
  caf::anon_send(caf::actor_cast<caf::actor>(state_->local), caf::connect_atom_v, state_->remote);
  state_->actors.run();
}

void BaspConnection::disconnect(const std::string& reason) {
  caf::anon_send(state_->broker, caf::delete_atom_v, state_->remote->node(), state_->remote->id(),
                 caf::make_error(caf::sec::runtime_error, reason));
  state_->actors.run();
}

std::string_view BaspConnection::receive(std::string_view bytes) {
  State& state = *state_;
  BufferScribe& scribe = *state.scribe;
  const std::string_view part = bytes.substr(0, scribe.wanted - scribe.in.size());
  scribe.in.insert(scribe.in.end(), part.begin(), part.end());
  if (scribe.in.size() < scribe.wanted) return {};
  scribe.consume(state.context, nullptr, scribe.in.size());
  scribe.in.clear();
  if (scribe.in.capacity() > 2 * basp_chunk_size) scribe.in.shrink_to_fit();
  state.is_broken |= scribe.detached() || (state.remote && state.has_dropped_message());
  state.actors.run();
  if (state.is_broken) throw Error{broken_protocol_text};
  if (!state.remote && scribe.wanted > basp_chunk_size) throw Error{"it sent too large a message"};
  return bytes.substr(part.size());
}

void BaspConnection::send_heartbeat() {
  basp::header header{basp::message_type::heartbeat, 0, 0, 0, 0, 0};
  basp::instance::write(state_->context, state_->scribe->wr_buf(), header);
  state_->scribe->flush();
}

std::string_view BaspConnection::unsent() const { return state_->scribe->unsent(); }

void BaspConnection::mark_sent(std::size_t size) { state_->scribe->mark_sent(size); }

}  // namespace sakia::impl
