// The control port: connects this node's remote actors to those of other nodes.
//
// Two nodes that want each other have one connection, which the one with the lesser name makes.
// After TLS and the greetings (net/peer/peer.hpp), it carries CAF's protocol, BASP.
//
// A connection is a session, with one actor on each side. Messages arrive in order. When a session
// ends, those in flight are lost, nothing is sent again, and its handles stay dead. The two sides
// may notice the end at different times.
#pragma once

#include "core/limits.hpp"
#include "net/link/basp_connection.hpp"
#include "net/loop.hpp"
#include "net/peer/peer.hpp"
#include "net/peer/security.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

namespace sakia::impl {

namespace link_limits {

/// A message that finds more than this waiting for its peer ends the session.
inline constexpr std::uint64_t backlog = 2 * limits::gib;
inline constexpr Duration heartbeat = std::chrono::milliseconds{500};
/// A session ends when nothing has come for so long. A handshake has as long in all.
inline constexpr Duration silence = std::chrono::seconds{2};
/// Between attempts to connect, the pause doubles from the first to the second.
inline constexpr Duration first_pause = std::chrono::milliseconds{20};
inline constexpr Duration longest_pause = std::chrono::milliseconds{500};
/// Callers that have not finished the handshake. Further ones wait in the kernel.
inline constexpr std::size_t handshakes = 256;

}  // namespace link_limits

/// Supplies a link's actors. They run on the loop, never within a call to the `Link`, and may call
/// the `Link` but not destroy it.
class LinkHandler {
 public:
  using EndSession = std::function<void(const std::string& reason)>;

  /// Registers the types of the actors' messages.
  virtual void add_types(caf::actor_system_config& config) = 0;
  /// Spawns this node's actor for a new connection. If that becomes a session, the actor gets
  /// `(connect_atom, strong_actor_ptr)` with the peer's actor. If it monitors that one, it gets a
  /// `down_msg` when the session ends, and before the next session with that name begins.
  virtual caf::strong_actor_ptr spawn(caf::actor_system& system, const PeerId& peer,
                                      EndSession end_session) = 0;

 protected:
  ~LinkHandler() = default;
};

struct LinkOptions {
  PeerId self;
  Address address{"127.0.0.1", 0};
  PeerSecurity security{};
  /// Of the link and of the messages above it. Peers must have the same.
  std::uint16_t version = 1;
  std::uint64_t backlog = link_limits::backlog;
};

/// Make and destroy it in a job of the loop, and use it on that thread. It has no thread of its
/// own. Only making it can block. What is sent to a peer's actor in one turn of the loop leaves in
/// one write, as far as the connection takes it.
class Link {
 public:
  /// Listens. Throws `Error`.
  Link(Loop& loop, LinkOptions options, LinkHandler& handler);
  /// Closes its connections, and kills their actors.
  ~Link();

  /// With the port that it got.
  [[nodiscard]] const Address& address() const;

  /// Keeps trying to have a session with each of `peers`, and refuses everyone else, other
  /// incarnations too. This node's own name is skipped. Throws `UsageError`, and then changes
  /// nothing.
  void want(std::span<const Peer> peers);
  /// Ends the session with that peer, if there is one. Another may follow.
  void end_session(const PeerId& peer, const std::string& reason);

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
