#include "net/peer/security.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

namespace sakia::impl {

PeerSecurity PeerSecurity::insecure() {
  PeerSecurity security;
  security.is_insecure_ = true;
  return security;
}

PeerSecurity::PeerSecurity(const NodeTlsFiles& files)
    : tls_{TlsContext::mutual(files.authority, files.certificate, files.key)} {}

void PeerSecurity::check_listening(const Address& address) const {
  if (NumericAddress{address}.is_loopback || tls_ || is_insecure_) return;
  throw UsageError{"will not listen for other nodes on " + to_string(address) +
                   " without TLS, since whoever reaches it could read objects and run functions;"
                   " give this node a certificate, or allow an insecure cluster"};
}

Listener PeerSecurity::listen(const Address& address) const {
  check_listening(address);
  return Listener::open(address);
}

NumericAddress::NumericAddress(const Address& address) {
  auto& v4 = reinterpret_cast<sockaddr_in&>(storage);
  auto& v6 = reinterpret_cast<sockaddr_in6&>(storage);
  if (::inet_pton(AF_INET, address.host.c_str(), &v4.sin_addr) == 1) {
    v4.sin_family = AF_INET;
    v4.sin_port = htons(address.port);
    size = sizeof v4;
    is_loopback = ntohl(v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  } else if (::inet_pton(AF_INET6, address.host.c_str(), &v6.sin6_addr) == 1) {
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(address.port);
    size = sizeof v6;
    is_loopback = IN6_IS_ADDR_LOOPBACK(&v6.sin6_addr);
  } else {
    throw UsageError{quote(address.host) + " is not an IP address, such as 10.0.0.1"};
  }
}

}  // namespace sakia::impl
