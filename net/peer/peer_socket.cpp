#include "net/peer/peer_socket.hpp"

#include <sakia/error.hpp>

#include <utility>

namespace sakia::impl {

PeerSocket::PeerSocket(Loop& loop, TcpStream::Owner& owner, const PeerSecurity& security,
                       Greeting own, const Address& to)
    : stream_{loop, owner, to, security.tls(), ""}, own_{std::move(own)} {
  stream_.favour_speed();
}

PeerSocket::PeerSocket(Loop& loop, TcpStream::Owner& owner, const PeerSecurity& security,
                       Greeting own, Fd accepted)
    : stream_{loop, owner, std::move(accepted), security.tls()}, own_{std::move(own)} {
  stream_.favour_speed();
}

const std::optional<PeerId>& PeerSocket::greet() {
  if (peer_) return peer_;
  if (!unsent_greeting_.empty()) unsent_greeting_.erase(0, write(unsent_greeting_));
  if (!unsent_greeting_.empty()) return peer_;
  while (const std::size_t missing = missing_of_greeting(heard_greeting_, own_)) {
    std::string more(missing, '\0');
    const std::size_t got = read(more);
    if (got == 0) return peer_;
    heard_greeting_.append(more, 0, got);
  }
  peer_ = greeter_of(heard_greeting_);
  return peer_;
}

std::size_t PeerSocket::read(std::span<char> into) { return checked(stream_.read(into)); }

std::size_t PeerSocket::write(std::string_view first, std::string_view second) {
  return checked(stream_.write(first, second));
}

std::size_t PeerSocket::checked(TcpStream::Moved moved) const {
  if (moved) return *moved;
  using Kind = TcpStream::Failure::Kind;
  const auto& [kind, text] = stream_.failure();
  if (kind == Kind::none || kind == Kind::cut) {
    throw Error{peer_ ? "it closed the connection"
                      : "it closed the connection before it greeted; check that both nodes have "
                        "the same TLS settings"};
  }
  if (kind == Kind::system || peer_) throw Error{text};
  if (kind == Kind::not_tls) {
    throw PeerMismatch{"this node uses TLS and it does not; give all nodes certificates, or none"};
  }
  throw PeerMismatch{text + "; both nodes need certificates from one CA"};
}

}  // namespace sakia::impl
