// What a proxy passes on of a message, by RFC 9110, section 7.6.
#pragma once

#include "core/text.hpp"
#include "net/http/http_message.hpp"
#include "net/http/response_parser.hpp"

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sakia::impl {

/// `options` are what the message's Connection fields list.
bool is_hop_by_hop(std::string_view name, const std::vector<std::string_view>& options);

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
    if (!is_hop_by_hop(name, options)) pass(name, value);
  }
}

/// The host and port that it is for: those of its target, or else its Host.
std::string_view authority_of(const HttpRequest& request);

/// A request as the next server gets it, with as much of its body as can be kept for another try.
struct ProxiedRequest {
  ProxiedRequest() = default;
  /// Leaves out the fields that are about the connection, and those of `left_out`. Adds Via.
  ProxiedRequest(const HttpRequest& request, std::size_t most_kept,
                 std::initializer_list<std::string_view> left_out = {});

  /// Takes the body's next piece.
  void keep(std::string_view piece);

  std::string method;
  std::string target;  ///< A path and a query.
  std::string host;
  std::string fields;  ///< Whole lines.
  std::optional<std::uint64_t> body_size;
  bool expects_continue = false;

  /// A body that is still with the caller stays there until an upstream says that it wants it.
  bool asks_first = true;
  std::size_t most_kept = 0;
  std::string body;
  bool is_at_hand = true;  ///< Whether `body` is all that has been read of it.
  bool is_whole = false;   ///< `body` is all of it from the start, and nothing is to be read.
};

/// With no body yet, and without the fields that are about the connection.
HttpResponse proxied_response(const ResponseHead& head);

}  // namespace sakia::impl
