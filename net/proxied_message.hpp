// What a proxy passes on of a message, by RFC 9110, section 7.6.
#pragma once

#include "net/http_message.hpp"
#include "net/response_parser.hpp"

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

namespace sakia::impl {

/// A request as the next server gets it, with as much of its body as can be kept for another try.
struct ProxiedRequest {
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

  std::size_t most_kept;
  std::string body;
  bool is_at_hand = true;  ///< Whether `body` is all that has been read of it.
};

/// With no body yet, and without the fields that are about the connection.
HttpResponse proxied_response(const ResponseHead& head);

}  // namespace sakia::impl
