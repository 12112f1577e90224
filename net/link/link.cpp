#include "net/link/link.hpp"

#include <sakia/error.hpp>
#include "core/log.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "net/peer/peer_socket.hpp"
#include "net/peer/poller.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

namespace sakia::impl {
namespace {

/// What one connection may read, and write, before the rest of the loop gets its turn.
constexpr std::size_t link_turn_size = 64 * limits::kib;
/// A mismatch comes back with every attempt to connect.
constexpr Duration link_warning_pause = std::chrono::minutes{1};

struct LinkConnection {
  LinkConnection(const PeerSecurity& security, Greeting own, auto&& to)
      : socket{security, std::move(own), std::forward<decltype(to)>(to)} {}

  PeerSocket socket;
  Poller::Tag tag = 0;
  bool is_caller = false;
  PeerId peer;                         ///< A caller's is known once it has greeted.
  std::optional<BaspConnection> basp;  ///< From then on.
  bool is_session = false;             ///< The two actors know each other.
  Duration deadline = uptime() + link_limits::silence;
  bool is_due = false;
  std::optional<std::string> end;  ///< Why its next turn must close it.
};

struct WantedPeer {
  Peer peer;
  LinkConnection* connection = nullptr;  ///< The one with a session, or this node's call.
  Duration next_call{};
  Duration pause = link_limits::first_pause;
  std::string trouble{};
};

}  // namespace

class Link::Impl final : Loop::Member {
 public:
  Impl(Loop& loop, LinkOptions options, LinkHandler& handler)
      : loop_{loop},
        handler_{handler},
        security_{std::move(options.security)},
        backlog_limit_{options.backlog},
        own_{PortKind::control, options.version, std::move(options.self)},
        listener_{security_.listen(options.address)},
        listener_tag_{poller_.watch(listener_.socket.get())},
        actors_{[&](caf::actor_system_config& config) { handler.add_types(config); },
                [this] { alarm = Time{}; }} {
    check_node_name(own_.id.name);
    loop_.watch(poller_.fd(), this);
    loop_.add(*this);
    loop_.spin_on_descriptors();
  }

  ~Impl() {
    connections_.clear();
    loop_.unwatch(poller_.fd());
    loop_.remove(*this);
  }

  [[nodiscard]] const Address& address() const { return listener_.address; }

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
    for (auto& [tag, connection] : connections_) {
      if (connection.peer.name.empty() || find_wanted(connection.peer) != nullptr) continue;
      end(connection, "it is no longer wanted");
    }
    next_check_ = {};
    alarm = Time{};
  }

 private:
  void on_readable() override {
    poll();
    take_turns();
    set_alarm();
  }

  void on_alarm() override {
    // Deadlines go by a time before the look at the sockets, or a stall of this node would count
    // against its peers.
    const Duration time = uptime();
    const bool checks = time >= next_check_;
    if (checks) poll();
    take_turns();
    if (checks) check(time);
    set_alarm();
  }

  void set_alarm() {
    if (!due_.empty()) {
      alarm = Time{};
    } else {
      alarm = next_check_ == Duration::max() ? never : loop_.now() + (next_check_ - uptime());
    }
  }

  void check_by(Duration time) { next_check_ = std::min(next_check_, time); }

  void make_due(LinkConnection& connection) {
    if (!std::exchange(connection.is_due, true)) due_.push_back(connection.tag);
    alarm = Time{};
  }

  /// The first reason counts.
  void end(LinkConnection& connection, const std::string& reason) {
    if (!connection.end) connection.end = reason;
    make_due(connection);
  }

  WantedPeer* find_wanted(const PeerId& id) {
    const auto found = wanted_.find(id.name);
    return found != wanted_.end() && found->second.peer.id == id ? &found->second : nullptr;
  }

  void poll() {
    for (const epoll_event& event : poller_.wait({})) {
      if (event.data.u64 == listener_tag_) accept();
      const auto found = connections_.find(event.data.u64);
      if (found == connections_.end()) continue;
      found->second.socket.on_events(event.events);
      make_due(found->second);
    }
  }

  void accept() {
    try {
      while (handshakes_ < link_limits::handshakes) {
        Fd socket = accept_peer(listener_);
        has_callers_waiting_ = static_cast<bool>(socket);
        if (!socket) return;
        add_connection(std::move(socket));
        ++handshakes_;
      }
    } catch (const Error& error) {
      log(LogLevel::info, std::string{"the control port: "} + error.what());
    }
    has_callers_waiting_ = true;
    check_by(uptime() + link_limits::first_pause);
  }

  LinkConnection& add_connection(auto&& to) {
    // Its tag comes only once it has a socket.
    const auto made = connections_.try_emplace(0, security_, own_, std::forward<decltype(to)>(to));
    auto node = connections_.extract(made.first);
    node.key() = node.mapped().tag = poller_.watch(node.mapped().socket.fd());
    LinkConnection& connection = connections_.insert(std::move(node)).position->second;
    check_by(connection.deadline);
    return connection;
  }

  void call(WantedPeer& wanted) {
    try {
      wanted.connection = &add_connection(wanted.peer.address);
      wanted.connection->is_caller = true;
      wanted.connection->peer = wanted.peer.id;
    } catch (const Error& error) {
      call_later(wanted, error.what());
    }
  }

  void call_later(WantedPeer& wanted, const std::string& trouble) {
    if (trouble != wanted.trouble) {
      log(LogLevel::info, "no link to " + describe(wanted.peer) + ": " + trouble);
      handler_.on_trouble(wanted.peer.id, trouble);
    }
    wanted.connection = nullptr;
    wanted.trouble = trouble;
    wanted.next_call = uptime() + wanted.pause;
    wanted.pause = std::min(2 * wanted.pause, link_limits::longest_pause);
    check_by(wanted.next_call);
  }

  /// Does what time asks for: calls, heartbeats and ends.
  void check(Duration time) {
    next_check_ = Duration::max();
    if (has_callers_waiting_) accept();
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
    for (auto& [tag, connection] : connections_) {
      if (connection.end) continue;
      if (time >= connection.deadline) {
        end(connection, (connection.is_session ? "it was silent for " : "it did not answer in ") +
                            format_duration(link_limits::silence));
        continue;
      }
      check_by(connection.deadline);
      if (!connection.is_session) continue;
      check_by(next_beat_);
      if (beats && connection.basp->unsent().empty()) connection.basp->send_heartbeat();
    }
  }

  void take_turns() {
    actors_.run();
    turns_.clear();
    turns_.swap(due_);
    for (const Poller::Tag tag : turns_) {
      const auto found = connections_.find(tag);
      if (found == connections_.end()) continue;
      LinkConnection& connection = found->second;
      bool has_more = false;
      try {
        has_more = !connection.end && take_turn(connection);
      } catch (const PeerMismatch& mismatch) {
        connection.end = mismatch.what();
        warn_of(connection);
      } catch (const Error& error) {
        end(connection, error.what());
      }
      connection.is_due = false;
      if (connection.end) {
        close(connection);
      } else if (has_more) {
        make_due(connection);
      }
    }
  }

  void warn_of(const LinkConnection& refused) {
    if (uptime() < next_warning_) return;
    next_warning_ = uptime() + link_warning_pause;
    const std::string who = refused.is_caller ? "node " + quote(refused.peer.name) : "a caller";
    log(LogLevel::warn, "no handshake with " + who + " on the control port: " + *refused.end);
  }

  /// Returns whether it could go on at once.
  bool take_turn(LinkConnection& connection) {
    if (!connection.basp) {
      const std::optional<PeerId>& greeter = connection.socket.greet();
      if (!greeter) return false;
      admit(connection, *greeter);
    }
    const bool can_read = read(connection);
    return !connection.end && (write(connection) || can_read);
  }

  void admit(LinkConnection& connection, const PeerId& greeter) {
    if (connection.is_caller && greeter.name != connection.peer.name) {
      throw Error{"node " + quote(greeter.name) + " is at that address"};
    }
    if (!connection.is_caller &&
        (greeter.name >= own_.id.name || !wanted_.contains(greeter.name))) {
      throw Error{"node " + quote(greeter.name) + " is not expected to call"};
    }
    if (find_wanted(greeter) == nullptr) throw Error{"it is another incarnation of that node"};
    connection.peer = greeter;
    const auto end_session = [this, &connection](const std::string& why) { end(connection, why); };
    connection.basp.emplace(actors_, connection.is_caller,
                            handler_.spawn(actors_.get(), greeter, end_session),
                            [this, &connection](std::uint64_t waiting, std::uint64_t size) {
                              on_output(connection, waiting, size);
                            });
  }

  void on_output(LinkConnection& connection, std::uint64_t waiting, std::uint64_t size) {
    make_due(connection);
    if (waiting > backlog_limit_) {
      end(connection, "more than " + format_size(backlog_limit_) + " of messages waited for it");
    } else if (size > BaspConnection::largest_message) {
      end(connection, "a message for it had 4 GiB or more");
    }
  }

  bool read(LinkConnection& connection) {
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

  static bool write(LinkConnection& connection) {
    for (std::size_t total = 0; total < link_turn_size;) {
      const std::string_view unsent = connection.basp->unsent().substr(0, 2 * link_turn_size);
      if (!connection.socket.flush() || unsent.empty()) return false;
      const std::size_t size = connection.socket.write(unsent);
      if (size == 0) return false;
      connection.basp->mark_sent(size);
      total += size;
    }
    return true;
  }

  void open(LinkConnection& connection) {
    // A caller has shown by now that it is still there, so a session from before is dead.
    for (auto& [tag, other] : connections_) {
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

  void close(LinkConnection& connection) {
    const auto closed = connections_.extract(connection.tag);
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
  const Listener listener_;
  Poller poller_;
  const Poller::Tag listener_tag_;
  InlineActorSystem actors_;

  std::map<std::string, WantedPeer> wanted_;
  std::map<Poller::Tag, LinkConnection> connections_;
  std::size_t handshakes_ = 0;  ///< Callers with no session.
  bool has_callers_waiting_ = false;

  std::vector<Poller::Tag> due_;           ///< Connections that have something to do.
  std::vector<Poller::Tag> turns_;         ///< Those that are doing it.
  Duration next_check_ = Duration::max();  ///< By `uptime`, as all times here.
  Duration next_beat_{};
  Duration next_warning_{};
  std::vector<char> buffer_ = std::vector<char>(link_turn_size);
};

Link::Link(Loop& loop, LinkOptions options, LinkHandler& handler)
    : impl_{std::make_unique<Impl>(loop, std::move(options), handler)} {}

Link::~Link() = default;

const Address& Link::address() const { return impl_->address(); }

void Link::want(std::span<const Peer> peers) { impl_->want(peers); }

}  // namespace sakia::impl
