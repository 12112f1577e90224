// The control port: messages between nodes, sent and heard on the loop's thread.
//
// Two nodes that want each other have one connection, which the one with the lesser name makes.
// After the greetings (net/peer/peer.hpp), it carries BASP between two CAF actors, which
// send each other parts of messages (net/link/parts.hpp).
//
// A connection is a session. What one side hears in a session is the start of what the other sent
// in it, in order. The rest is lost when the session ends, and nothing is sent again. The two sides
// may see its end at different times, and number it differently.
#pragma once

#include "core/limits.hpp"
#include "net/loop.hpp"
#include "net/peer/peer.hpp"
#include "net/peer/security.hpp"

#include <cstdint>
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

/// Grows with each session of a `Link`.
enum class SessionNumber : std::uint64_t {};

/// Its calls come from the loop, never from within a call to the `Link`. They may call the `Link`,
/// but must not destroy it. Only `on_message` may throw: an `Error`, which ends the session. For
/// each name, ups and downs alternate.
class LinkHandler {
 public:
  virtual void on_up(const PeerId& peer, SessionNumber session) = 0;
  virtual void on_message(const PeerId& peer, SessionNumber session, std::string message) = 0;
  virtual void on_down(const PeerId& peer, SessionNumber session, const std::string& reason) = 0;
  /// There is a new reason why a wanted peer has no session. This one must not call the `Link`.
  virtual void on_trouble(const PeerId& peer, const std::string& trouble) = 0;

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
/// own. Only making it can block.
class Link {
 public:
  /// Listens. Throws `Error`.
  Link(Loop& loop, LinkOptions options, LinkHandler& handler);
  /// Closes its connections, and tells the handler nothing.
  ~Link();

  /// With the port that it got.
  [[nodiscard]] const Address& address() const;

  /// Keeps trying to have a session with each of `peers`, and refuses everyone else, other
  /// incarnations too. This node's own name is skipped. Throws `UsageError`, and then changes
  /// nothing.
  void want(std::span<const Peer> peers);

  /// It leaves in this turn of the loop, together with others for that peer, as far as the
  /// connection takes them. False if it is dropped, because the session has ended or now does.
  bool send(SessionNumber session, std::string message);

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
