#include "cli/cluster/local/reserved_port.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

namespace sakia::impl {

ReservedPort::ReservedPort()
    : socket_{
          checked_fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot open a socket")} {
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&place);
  socklen_t size = sizeof place;
  const int yes = 1;
  if (::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::bind(socket_.get(), generic, size) != 0 ||
      ::getsockname(socket_.get(), generic, &size) != 0) {
    throw_errno("cannot find a free port on 127.0.0.1");
  }
  number_ = ntohs(place.sin_port);
}

}  // namespace sakia::impl
