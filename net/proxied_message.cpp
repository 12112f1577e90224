#include "net/proxied_message.hpp"

#include "core/text.hpp"

#include <algorithm>
#include <array>

namespace sakia::impl {
namespace {

/// With the body's framing, which each hop writes anew.
constexpr auto hop_by_hop_names = std::to_array<std::string_view>(
    {"Connection", "Content-Length", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
     "Proxy-Connection", "TE", "Trailer", "Transfer-Encoding", "Upgrade"});

bool is_among(std::string_view name, const auto& names) {
  return std::ranges::any_of(names, [name](std::string_view other) {
    return other.size() == name.size() && equal_ignoring_case(other, name);
  });
}

/// Calls `pass` for each field that is for the message's last recipient.
void for_end_to_end(const auto& fields, auto pass) {
  std::vector<std::string_view> options;
  for (const auto& [name, value] : fields) {
    if (!equal_ignoring_case(name, "Connection")) continue;
    for (std::string_view rest = value; !rest.empty();) {
      options.push_back(trimmed(take_until(rest, ',')));
    }
  }
  for (const auto& [name, value] : fields) {
    if (!is_among(name, hop_by_hop_names) && !is_among(name, options)) pass(name, value);
  }
}

}  // namespace

ProxiedRequest::ProxiedRequest(const HttpRequest& request, std::size_t most_kept,
                               std::initializer_list<std::string_view> left_out)
    : method{request.method},
      target{without_origin(request.target)},
      body_size{request.body_size},
      expects_continue{request.expects_continue},
      most_kept{most_kept} {
  constexpr std::size_t usual_size = 256;
  fields.reserve(usual_size);
  for_end_to_end(request.fields, [&](std::string_view name, std::string_view value) {
    if (equal_ignoring_case(name, "Host")) {
      host = value;
    } else if (!equal_ignoring_case(name, "Expect") && !is_among(name, left_out)) {
      fields.append(name).append(": ").append(value).append("\r\n");
    }
  });
  fields += request.is_version_1_0 ? "Via: 1.0 sakia\r\n" : "Via: 1.1 sakia\r\n";
  if (target.size() == request.target.size()) return;
  const std::string_view rest = request.target.substr(request.target.find("://") + 3);
  host = rest.substr(0, rest.find_first_of("/?"));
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
