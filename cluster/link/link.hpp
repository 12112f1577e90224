// The control port: small messages between nodes, sent and heard on the loop's thread.
//
// Two nodes that want each other have one connection, which the one with the lesser name makes.
// After the greetings (cluster/peer/peer.hpp), it carries BASP between two CAF actors. Each of
// their messages has a count of the bytes heard so far, and all but heartbeats have the sender's
// bytes.
//
// A connection is a session. What one side hears in a session is the start of what the other sent
// in it, in order. The rest is lost when the session ends, and nothing is sent again. The two sides
// may see its end at different times, and number it differently.
#pragma once

#include "actors/loop.hpp"
#include "cluster/peer/peer.hpp"
#include "cluster/peer/security.hpp"
#include "core/limits.hpp"

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

namespace link_limits {

inline constexpr std::size_t message_size = 4 * limits::mib;
/// Of messages to one peer that it has not acknowledged. Each counts for `message_overhead` more.
inline constexpr std::size_t unacknowledged = 16 * limits::mib;
inline constexpr std::size_t message_overhead = 128;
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
/// but must not destroy it, or throw. For each name, ups and downs alternate.
class LinkHandler {
 public:
  virtual void on_up(const PeerId& peer, SessionNumber session) = 0;
  virtual void on_message(const PeerId& peer, SessionNumber session, std::string message) = 0;
  virtual void on_down(const PeerId& peer, SessionNumber session, const std::string& reason) = 0;
  /// After `Sent::full`, once there is room for any message.
  virtual void on_room(const PeerId& peer, SessionNumber session) = 0;

 protected:
  ~LinkHandler() = default;
};

struct LinkOptions {
  PeerId self;
  Address address{"127.0.0.1", 0};
  PeerSecurity security{};
  /// Of the link and of the messages above it. Peers must have the same.
  std::uint16_t version = 1;
};

/// Make and destroy it in a job of the loop, and use it on that thread. It has no thread of its
/// own. Only making it can block.
class Link {
 public:
  enum class Sent {
    queued,  ///< It leaves in this turn of the loop, together with others for that peer.
    full,    ///< Not sent: too much is unacknowledged. `on_room` or `on_down` will follow.
    down,    ///< Not sent: the session has ended.
  };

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

  /// Throws `UsageError` if the message passes `link_limits::message_size`.
  [[nodiscard]] Sent send(SessionNumber session, std::string_view message);

  /// Why a wanted peer has no session. Empty if it has one, or is not wanted.
  [[nodiscard]] std::string trouble_with(const std::string& name) const;

 private:
  class Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace sakia::impl
