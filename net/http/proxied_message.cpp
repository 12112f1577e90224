#include "net/http/proxied_message.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <array>

namespace sakia::impl {
namespace {

bool is_among(std::string_view name, const auto& names) {
  return std::ranges::any_of(names, [name](std::string_view other) {
    return other.size() == name.size() && equal_ignoring_case(other, name);
  });
}

}  // namespace

bool is_hop_by_hop(std::string_view name, const std::vector<std::string_view>& options) {
  // With the body's framing, which each hop writes anew.
  static constexpr auto names = std::to_array<std::string_view>(
      {"Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
       "Proxy-Connection", "TE", "Trailer", "Transfer-Encoding", "Upgrade"});
  return is_among(name, names) || is_among(name, options);
}

std::string_view authority_of(const HttpRequest& request) {
  const TargetParts parts = split_target(request.target);
  return parts.scheme.empty() ? request.field("Host").value_or("") : parts.authority;
}

ProxiedRequest::ProxiedRequest(const HttpRequest& request, std::size_t most_kept,
                               std::initializer_list<std::string_view> left_out)
    : method{request.method},
      target{without_origin(request.target)},
      host{authority_of(request)},
      body_size{request.body_size},
      expects_continue{request.expects_continue},
      most_kept{most_kept} {
  constexpr std::size_t usual_size = 256;
  fields.reserve(usual_size);
  for_end_to_end(request.fields, [&](std::string_view name, std::string_view value) {
    if (!equal_ignoring_case(name, "Host") && !equal_ignoring_case(name, "Expect") &&
        !is_among(name, left_out)) {
      fields.append(name).append(": ").append(value).append("\r\n");
    }
  });
  fields += request.is_version_1_0 ? "Via: 1.0 sakia\r\n" : "Via: 1.1 sakia\r\n";
}

void ProxiedRequest::keep(std::string_view piece) {
  if (!is_at_hand) return;
  is_at_hand = body_size.value_or(body.size() + piece.size()) <= most_kept;
  if (is_at_hand) {
    body += piece;
  } else {
    std::string{}.swap(body);
  }
}

HttpResponse proxied_response(const ResponseHead& head) {
  HttpResponse response{.status = head.status};
  for_end_to_end(head.fields, [&](std::string_view name, std::string_view value) {
    response.has_date |= equal_ignoring_case(name, "Date");
    response.fields.append(name).append(": ").append(value).append("\r\n");
  });
  return response;
}

}  // namespace sakia::impl
