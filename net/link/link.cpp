#include "net/link/link.hpp"

#include <sakia/error.hpp>
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/acceptor.hpp"
#include "net/peer/peer_socket.hpp"

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <vector>

namespace sakia::impl {
namespace {

/// What one connection may read, and write, before the rest of the loop gets its turn.
constexpr std::size_t link_turn_size = 64 * limits::kib;
/// A mismatch comes back with every attempt to connect.
constexpr Duration link_warning_pause = std::chrono::minutes{1};

}  // namespace

class Link::Impl final : Loop::Member {
  struct Connection final : TcpStream::Owner {
    Connection(Impl& link, auto&& to)
        : link{link},
          socket{link.loop_, *this, link.security_, link.own_, std::forward<decltype(to)>(to)} {}

    void take_turn() override { link.take_turn(*this); }

    Impl& link;
    PeerSocket socket;
    bool is_caller = false;
    PeerId peer;                         ///< A caller's is known once it has greeted.
    std::optional<BaspConnection> basp;  ///< From then on.
    bool is_session = false;             ///< The two actors know each other.
    Duration deadline = uptime() + link_limits::silence;
    std::optional<std::string> end;  ///< Why its next turn must close it.
  };

  struct WantedPeer {
    Peer peer;
    Connection* connection = nullptr;  ///< The one with a session, or this node's call.
    Duration next_call{};
    Duration pause = link_limits::first_pause;
    std::string trouble{};
  };

 public:
  Impl(Loop& loop, LinkOptions options, LinkHandler& handler)
      : loop_{loop},
        handler_{handler},
        security_{std::move(options.security)},
        backlog_limit_{options.backlog},
        own_{PortKind::control, options.version, std::move(options.self)},
        listener_{security_.listen(options.address)},
        actors_{[&](caf::actor_system_config& config) { handler.add_types(config); },
                [this] { on_mail(); }},
        acceptor_{loop,
                  std::move(listener_.socket),
                  "the control port: ",
                  {[this] { return handshakes_ < link_limits::handshakes; },
                   [this](Fd socket) { accept(std::move(socket)); }}} {
    check_node_name(own_.id.name);
    loop_.add(*this);
  }

  ~Impl() {
    connections_.clear();
    loop_.remove(*this);
  }

  [[nodiscard]] const Address& address() const { return listener_.address; }

  void end_session(const PeerId& peer, const std::string& reason) {
    const WantedPeer* wanted = find_wanted(peer);
    if (wanted != nullptr && wanted->connection != nullptr) end(*wanted->connection, reason);
  }

  void want(std::span<const Peer> peers) {
    std::map<std::string, WantedPeer> wanted;
    for (const Peer& peer : peers) {
      check_node_name(peer.id.name);
      static_cast<void>(NumericAddress{peer.address});
      if (peer.id.name == own_.id.name) continue;
      const auto [entry, is_new] = wanted.emplace(peer.id.name, WantedPeer{peer});
      if (!is_new) throw UsageError{"node " + quote(peer.id.name) + " is wanted twice"};
      if (const WantedPeer* before = find_wanted(peer.id)) {
        entry->second = *before;
        entry->second.peer = peer;
      }
    }
    wanted_ = std::move(wanted);
    for (Connection& connection : connections_) {
      if (connection.peer.name.empty() || find_wanted(connection.peer) != nullptr) continue;
      end(connection, "it is no longer wanted");
    }
    check_by({});
  }

 private:
  void on_mail() {
    has_mail_ = true;
    alarm = Time{};
  }

  /// Before any write, so that all messages for a peer leave in one.
  void run_actors() {
    actors_.run();
    has_mail_ = false;
  }

  void on_alarm() override {
    run_actors();
    if (const Duration time = uptime(); time >= next_check_) check(time);
    set_alarm();
  }

  void set_alarm() {
    if (has_mail_) {
      alarm = Time{};
    } else {
      alarm = next_check_ == Duration::max() ? never : loop_.now() + (next_check_ - uptime());
    }
  }

  void check_by(Duration time) {
    next_check_ = std::min(next_check_, time);
    set_alarm();
  }

  /// The first reason counts.
  static void end(Connection& connection, const std::string& reason) {
    if (!connection.end) connection.end = reason;
    connection.socket.ask_for_turn();
  }

  WantedPeer* find_wanted(const PeerId& id) {
    const auto found = wanted_.find(id.name);
    return found != wanted_.end() && found->second.peer.id == id ? &found->second : nullptr;
  }

  void accept(Fd socket) {
    connections_.emplace_back(*this, std::move(socket));
    ++handshakes_;
  }

  void call(WantedPeer& wanted) {
    try {
      wanted.connection = &connections_.emplace_back(*this, wanted.peer.address);
      wanted.connection->is_caller = true;
      wanted.connection->peer = wanted.peer.id;
    } catch (const Error& error) {
      call_later(wanted, error.what());
    }
  }

  void call_later(WantedPeer& wanted, const std::string& trouble) {
    if (trouble != wanted.trouble) {
      log(LogLevel::info, "no link to " + describe(wanted.peer) + ": " + trouble);
    }
    wanted.connection = nullptr;
    wanted.trouble = trouble;
    wanted.next_call = uptime() + wanted.pause;
    wanted.pause = std::min(2 * wanted.pause, link_limits::longest_pause);
    check_by(wanted.next_call);
  }

  /// Does what time asks for: calls and heartbeats.
  void check(Duration time) {
    next_check_ = Duration::max();
    for (auto& [name, wanted] : wanted_) {
      if (wanted.connection != nullptr || name < own_.id.name) continue;
      if (time >= wanted.next_call) {
        call(wanted);
      } else {
        check_by(wanted.next_call);
      }
    }
    const bool beats = time >= next_beat_;
    if (beats) next_beat_ = time + link_limits::heartbeat;
    for (Connection& connection : connections_) {
      if (connection.end || !connection.is_session) continue;
      check_by(next_beat_);
      if (beats && connection.basp->unsent().empty()) connection.basp->send_heartbeat();
    }
  }

  void take_turn(Connection& connection) {
    // From before the look at the socket, or a stall of this node would count against its peer.
    const Duration time = uptime();
    run_actors();
    try {
      if (!connection.end && exchange(connection)) connection.socket.ask_for_turn();
    } catch (const PeerMismatch& mismatch) {
      connection.end = mismatch.what();
      warn_of(connection);
    } catch (const Error& error) {
      end(connection, error.what());
    }
    if (time >= connection.deadline) {
      end(connection, (connection.is_session ? "it was silent for " : "it did not answer in ") +
                          format_duration(link_limits::silence));
    }
    if (connection.end) return close(connection);
    connection.socket.ask_for_turn_by(connection.deadline);
  }

  void warn_of(const Connection& refused) {
    if (uptime() < next_warning_) return;
    next_warning_ = uptime() + link_warning_pause;
    const std::string who = refused.is_caller ? "node " + quote(refused.peer.name) : "a caller";
    log(LogLevel::warn, "no handshake with " + who + " on the control port: " + *refused.end);
  }

  /// Returns whether it could go on at once.
  bool exchange(Connection& connection) {
    if (!connection.basp) {
      const std::optional<PeerId>& greeter = connection.socket.greet();
      if (!greeter) return false;
      admit(connection, *greeter);
    }
    const bool can_read = read(connection);
    return !connection.end && (write(connection) || can_read);
  }

  void admit(Connection& connection, const PeerId& greeter) {
    if (connection.is_caller && greeter.name != connection.peer.name) {
      throw Error{"node " + quote(greeter.name) + " is at that address"};
    }
    if (!connection.is_caller &&
        (greeter.name >= own_.id.name || !wanted_.contains(greeter.name))) {
      throw Error{"node " + quote(greeter.name) + " is not expected to call"};
    }
    if (find_wanted(greeter) == nullptr) throw Error{"it is another incarnation of that node"};
    connection.peer = greeter;
    const auto end_session = [&connection](const std::string& why) { end(connection, why); };
    connection.basp.emplace(actors_, connection.is_caller,
                            handler_.spawn(actors_.get(), greeter, end_session),
                            [this, &connection](std::uint64_t waiting, std::uint64_t size) {
                              on_output(connection, waiting, size);
                            });
  }

  void on_output(Connection& connection, std::uint64_t waiting, std::uint64_t size) {
    connection.socket.ask_for_turn();
    if (waiting > backlog_limit_) {
      end(connection, "more than " + format_size(backlog_limit_) + " of messages waited for it");
    } else if (size > BaspConnection::largest_message) {
      end(connection, "a message for it had 4 GiB or more");
    }
  }

  bool read(Connection& connection) {
    for (std::size_t total = 0; total < link_turn_size;) {
      std::string_view bytes{buffer_.data(), connection.socket.read(buffer_)};
      if (bytes.empty()) return false;
      total += bytes.size();
      while (!bytes.empty()) {
        bytes = connection.basp->receive(bytes);
        if (!connection.is_session && connection.basp->has_remote()) open(connection);
        if (connection.end) return false;
      }
      if (connection.is_session) connection.deadline = uptime() + link_limits::silence;
    }
    return true;
  }

  static bool write(Connection& connection) {
    for (std::size_t total = 0; total < link_turn_size;) {
      const std::string_view unsent = connection.basp->unsent().substr(0, 2 * link_turn_size);
      if (unsent.empty()) return false;
      const std::size_t size = connection.socket.write(unsent);
      if (size == 0) return false;
      connection.basp->mark_sent(size);
      total += size;
    }
    return true;
  }

  void open(Connection& connection) {
    // A caller has shown by now that it is still there, so a session from before is dead.
    for (Connection& other : connections_) {
      if (!other.is_session || other.peer.name != connection.peer.name) continue;
      end(other, "it connected again");
      close(other);
      break;
    }
    if (connection.end) return;  // The handler no longer wants it.
    WantedPeer& wanted = *find_wanted(connection.peer);
    wanted.connection = &connection;
    wanted.pause = link_limits::first_pause;
    wanted.trouble.clear();
    if (!connection.is_caller) --handshakes_;
    connection.is_session = true;
    check_by(next_beat_);
    connection.basp->introduce();
  }

  void close(Connection& connection) {
    std::list<Connection> closed;
    closed.splice(closed.end(), connections_,
                  std::ranges::find(connections_, &connection, [](auto& one) { return &one; }));
    const std::string& reason = *connection.end;
    if (!connection.is_session && !connection.is_caller) {
      --handshakes_;
      log(LogLevel::debug, "the control port dropped a caller: " + reason);
    }
    WantedPeer* wanted = find_wanted(connection.peer);
    if (wanted != nullptr && wanted->connection == &connection) call_later(*wanted, reason);
    if (connection.is_session) connection.basp->disconnect(reason);
  }

  Loop& loop_;
  LinkHandler& handler_;
  const PeerSecurity security_;
  const std::uint64_t backlog_limit_;
  const Greeting own_;
  Listener listener_;
  bool has_mail_ = false;
  InlineActorSystem actors_;
  Acceptor acceptor_;

  std::map<std::string, WantedPeer> wanted_;
  std::list<Connection> connections_;
  std::size_t handshakes_ = 0;  ///< Callers with no session.

  Duration next_check_ = Duration::max();  ///< By `uptime`, as all times here.
  Duration next_beat_{};
  Duration next_warning_{};
  std::vector<char> buffer_ = std::vector<char>(link_turn_size);
};

Link::Link(Loop& loop, LinkOptions options, LinkHandler& handler)
    : impl_{std::make_unique<Impl>(loop, std::move(options), handler)} {}

Link::~Link() = default;

const Address& Link::address() const { return impl_->address(); }

void Link::end_session(const PeerId& peer, const std::string& reason) {
  impl_->end_session(peer, reason);
}

void Link::want(std::span<const Peer> peers) { impl_->want(peers); }

}  // namespace sakia::impl
