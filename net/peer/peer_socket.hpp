#pragma once

#include "core/fd.hpp"
#include "net/peer/peer.hpp"
#include "net/peer/security.hpp"
#include "net/tcp_stream.hpp"

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// A `TcpStream` between two nodes, which starts with their greetings. Once the connection has
/// ended, calls throw `Error` with the reason, in which "it" is the peer.
class PeerSocket {
 public:
  /// Starts to connect.
  PeerSocket(Loop& loop, TcpStream::Owner& owner, const PeerSecurity& security, Greeting own,
             const Address& to);
  PeerSocket(Loop& loop, TcpStream::Owner& owner, const PeerSecurity& security, Greeting own,
             Fd accepted);

  /// Goes on with the handshake. Gives who is there once it is done; only then may bytes move.
  const std::optional<PeerId>& greet();

  /// Both give how many bytes were moved, which is 0 if they must wait for a turn.
  std::size_t read(std::span<char> into);
  std::size_t write(std::string_view first, std::string_view second = {});

  // As those of `TcpStream`.
  [[nodiscard]] bool has_unsent() const { return stream_.has_unsent(); }
  void ask_for_turn() { stream_.ask_for_turn(); }
  void ask_for_turn_by(Duration deadline) { stream_.ask_for_turn_by(deadline); }

 private:
  [[nodiscard]] std::size_t checked(TcpStream::Moved moved) const;

  TcpStream stream_;
  const Greeting own_;
  std::string unsent_greeting_ = encode(own_);
  std::string heard_greeting_;
  std::optional<PeerId> peer_;
};

}  // namespace sakia::impl
