// IP addresses in numbers, and the networks that they lie in. No socket or resolver.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sakia::impl {

struct IpAddress {
  /// Reads the usual spellings, such as "192.0.2.1", "2001:db8::1" and "fe80::1%eth0".
  static std::optional<IpAddress> parse(std::string_view text);

  /// False for loopback, private, link-local, multicast and reserved addresses, and for an IPv6
  /// address that stands for such an IPv4 address.
  [[nodiscard]] bool is_public() const;

  std::array<std::uint8_t, 16> bytes{};  ///< An IPv4 address is mapped, as in ::ffff:192.0.2.1.
};

struct IpRange {
  /// Reads one address, or a network such as "10.0.0.0/8". Throws `UsageError`.
  static IpRange parse(std::string_view text);

  [[nodiscard]] bool contains(const IpAddress& address) const;

  IpAddress base;
  unsigned prefix_bits = 128;
};

}  // namespace sakia::impl
