#include "net/ip_address.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <string>

namespace sakia::impl {
namespace {

IpAddress mapped_ipv4(const std::uint8_t* four) {
  IpAddress address;
  address.bytes[10] = address.bytes[11] = 0xff;
  std::copy_n(four, 4, &address.bytes[12]);
  return address;
}

bool lies_in(const IpAddress& address, std::initializer_list<std::string_view> networks) {
  return std::ranges::any_of(
      networks, [&](std::string_view one) { return IpRange::parse(one).contains(address); });
}

/// The IPv4 address that NAT64 or 6to4 would lead to, or else the same address.
IpAddress translated(const IpAddress& address) {
  if (lies_in(address, {"64:ff9b::/96"})) return mapped_ipv4(&address.bytes[12]);
  return lies_in(address, {"2002::/16"}) ? mapped_ipv4(&address.bytes[2]) : address;
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  std::array<std::uint8_t, 4> four{};
  if (::inet_pton(AF_INET, std::string{text}.c_str(), four.data()) == 1) {
    return mapped_ipv4(four.data());
  }
  IpAddress address;
  const std::string without_zone{text.substr(0, text.find('%'))};
  if (::inet_pton(AF_INET6, without_zone.c_str(), address.bytes.data()) == 1) return address;
  return std::nullopt;
}

bool IpAddress::is_public() const {
  const IpAddress target = translated(*this);
  return lies_in(target, {"0.0.0.0/0", "2000::/3"}) &&
         !lies_in(target, {"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8",
                           "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16",
                           "198.18.0.0/15", "224.0.0.0/3", "2001::/32"});
}

IpRange IpRange::parse(std::string_view text) {
  const std::string_view written = text.substr(0, text.find('/'));
  const unsigned all_bits = written.find(':') == std::string_view::npos ? 32 : 128;
  unsigned bits = all_bits;
  const auto base = IpAddress::parse(written);
  bool is_valid = base.has_value();
  if (written.size() < text.size()) {
    const auto [end, error] = std::from_chars(written.end() + 1, text.end(), bits);
    is_valid &= error == std::errc{} && end == text.end() && bits <= all_bits;
  }
  if (is_valid) return {*base, 128 - all_bits + bits};
  throw UsageError{quote(text) + R"( is not an IP address, or a network such as "10.0.0.0/8")"};
}

bool IpRange::contains(const IpAddress& address) const {
  const unsigned whole = prefix_bits / 8;
  const unsigned rest = prefix_bits % 8;
  return std::equal(base.bytes.begin(), base.bytes.begin() + whole, address.bytes.begin()) &&
         (rest == 0 || (base.bytes[whole] ^ address.bytes[whole]) >> (8 - rest) == 0);
}

}  // namespace sakia::impl
