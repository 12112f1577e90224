// What functions and origins are told of who the visitor is. No clock, thread or socket.
#pragma once

#include "net/http/http_message.hpp"
#include "net/ip_address.hpp"

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sakia::impl {

/// The other end of the connection to the edge, which for a gateway's call is not its sender.
struct Visitor {
  std::string_view address;
  bool has_tls = false;
};

/// It refers to `request`. Only a trusted proxy's headers change it.
struct Forwarding {
  Forwarding(const HttpRequest& request, Visitor peer, std::span<const IpRange> trusted_proxies);

  /// Whether a header of that name goes on as it came.
  [[nodiscard]] bool passes(std::string_view name) const;

  bool is_trusted = false;
  std::string senders;  ///< For X-Forwarded-For: the visitor, and then the trusted proxies.
  bool has_tls = false;
  std::optional<std::string_view> host;  ///< That the visitor asked a proxy for.
};

/// A header's name in lower case, and with "-" for "_". Many origins cannot tell those apart.
std::string as_cgi_reads(std::string_view name);

}  // namespace sakia::impl
