#include "net/listener.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/text.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <memory>
#include <optional>
#include <thread>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

constexpr Duration patience_with_used_address = 2s;

Address in_numbers(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), static_cast<std::uint16_t>(std::atoi(port.data()))};
}

/// `read` is `getsockname` or `getpeername`.
std::optional<Address> address_of(int socket, int (*read)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  if (read(socket, address, &size) != 0) return std::nullopt;
  return in_numbers(address, size);
}

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressList look_up(const Address& address, const std::string& failure) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int error = ::getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found)) {
    throw Error{failure + ": " + ::gai_strerror(error)};
  }
  return {found, ::freeaddrinfo};
}

}  // namespace

Address parse_address(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const std::string_view digits = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
  if (error != std::errc{} || end != digits.end() || host.empty() ||
      (!has_brackets && host.find(':') != std::string_view::npos)) {
    throw UsageError{quote(text) + " is not HOST:PORT, such as 127.0.0.1:7254 or [::1]:7254"};
  }
  return {std::string{host}, port};
}

std::string to_string(const Address& address) {
  const bool is_v6 = address.host.find(':') != std::string::npos;
  return (is_v6 ? "[" + address.host + "]" : address.host) + ":" + std::to_string(address.port);
}

std::string peer_host_of(int socket) {
  return address_of(socket, ::getpeername).value_or(Address{}).host;
}

std::vector<std::string> look_up_host(const std::string& host) {
  std::vector<std::string> hosts;
  const AddressList all = look_up({host}, "cannot look up " + printable(host));
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* one = all.get(); one != nullptr; one = one->ai_next) {
      if (one->ai_family == family) hosts.push_back(in_numbers(one->ai_addr, one->ai_addrlen).host);
    }
  }
  return hosts;
}

Listener Listener::open(const Address& address) {
  const std::string failure = "cannot listen on " + printable(to_string(address));
  const AddressList all = look_up(address, failure);
  const addrinfo* found = all.get();
  // Clients try all of a name's addresses, and IPv4 is the one that every machine has.
  const addrinfo* chosen = found;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = found;

  Fd socket = checked_fd(::socket(chosen->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                         failure.c_str());
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  // Connections inherit these two.
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  ::setsockopt(socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  const Duration deadline = uptime() + patience_with_used_address;
  while (::bind(socket.get(), chosen->ai_addr, chosen->ai_addrlen) != 0) {
    if (errno == EACCES) throw_errno(failure + " without root or CAP_NET_BIND_SERVICE");
    if (errno != EADDRINUSE || uptime() > deadline) throw_errno(failure);
    std::this_thread::sleep_for(10ms);
  }
  if (::listen(socket.get(), SOMAXCONN) != 0) throw_errno(failure);

  Address bound = address_of(socket.get(), ::getsockname).value();
  const bool is_loopback = bound.host.starts_with("127.") || bound.host == "::1";
  return {std::move(socket), std::move(bound), is_loopback};
}

}  // namespace sakia::impl
