#pragma once

#include "core/fd.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

struct Address {
  std::string host;
  std::uint16_t port = 0;  ///< 0: any that is free.
};

/// Reads `HOST:PORT`, with an IPv6 host in brackets. Throws `UsageError`.
Address parse_address(std::string_view text);
std::string to_string(const Address& address);

/// In numbers. Empty if the connection has ended.
std::string peer_host_of(int socket);
/// A host's addresses in numbers, IPv4 first. It may block. Throws `Error`.
std::vector<std::string> look_up_host(const std::string& host);

/// A TCP socket that listens, and does not block.
struct Listener {
  /// Waits a moment if the address is in use, as it is while a killed server ends. Throws `Error`.
  static Listener open(const Address& address);

  Fd socket;
  Address address;  ///< In numbers, with the port that it got.
  bool is_loopback = false;
};

}  // namespace sakia::impl
