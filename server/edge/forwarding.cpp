#include "server/edge/forwarding.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <vector>

namespace sakia::impl {
namespace {

/// Whether origins take it for a proxy's word on the visitor, or on what the visitor asked for.
bool is_proxys_header(std::string_view name) {
  constexpr std::string_view family = "X-Forwarded";
  return equal_ignoring_case(name.substr(0, family.size()), family) ||
         is_one_of(name, {"Forwarded", "Forwarded-For", "X-Real-IP", "X-Client-IP", "Client-IP",
                          "True-Client-IP", "CF-Connecting-IP", "Fastly-Client-IP",
                          "X-Cluster-Client-IP", "X-Original-Forwarded-For", "X-Original-URL",
                          "X-Original-URI", "X-Original-Host", "X-Rewrite-URL", "X-Scheme",
                          "X-Url-Scheme", "Front-End-Https", "Proxy"});
}

std::vector<std::string_view> items_in(const HttpRequest& request, std::string_view field) {
  std::vector<std::string_view> items;
  for (const auto& [name, value] : request.fields) {
    if (!equal_ignoring_case(name, field)) continue;
    for (std::string_view rest = value; !rest.empty();) {
      const std::string_view item = trimmed(take_until(rest, ','));
      if (!item.empty()) items.push_back(item);
    }
  }
  return items;
}

}  // namespace

Forwarding::Forwarding(const HttpRequest& request, Visitor peer,
                       std::span<const IpRange> trusted_proxies)
    : senders{peer.address}, has_tls{peer.has_tls} {
  const auto trusts = [&](std::string_view text) {
    const auto address = trusted_proxies.empty() ? std::nullopt : IpAddress::parse(text);
    return address && std::ranges::any_of(trusted_proxies, [&](const IpRange& range) {
             return range.contains(*address);
           });
  };
  is_trusted = trusts(peer.address);
  if (!is_trusted) return;
  // Each proxy adds its own peer, so what stands before the last stranger is that one's word.
  for (auto earlier = items_in(request, "X-Forwarded-For"); !earlier.empty(); earlier.pop_back()) {
    senders.insert(0, std::string{earlier.back()} + ", ");
    if (!trusts(earlier.back())) break;
  }
  if (const auto schemes = items_in(request, "X-Forwarded-Proto"); !schemes.empty()) {
    has_tls = equal_ignoring_case(schemes.back(), "https");
  }
  if (const auto hosts = items_in(request, "X-Forwarded-Host"); !hosts.empty()) host = hosts.back();
}

bool Forwarding::passes(std::string_view name) const {
  if (name.find('_') != std::string_view::npos) return !is_proxys_header(as_cgi_reads(name));
  if (!is_trusted) return !is_proxys_header(name);
  return !is_one_of(name, {"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"});
}

std::string as_cgi_reads(std::string_view name) {
  std::string read{name};
  for (char& c : read) {
    if (c == '_') c = '-';
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return read;
}

}  // namespace sakia::impl
