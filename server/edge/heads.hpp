// Heads of requests and responses on their way between a visitor, a function and an origin. No
// clock, thread or socket.
#pragma once

#include "buckets/object.hpp"
#include "core/route_pattern.hpp"
#include "net/proxied_message.hpp"

#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// Who has made a request, which for a gateway's call is not its sender.
struct Visitor {
  std::string_view address;
  bool has_tls = false;
};

/// A request that has come to the edge. It refers to `request`.
struct Arrival {
  /// Throws `HttpError`.
  Arrival(const HttpRequest& given, Visitor who);

  /// Such as "https://example.com".
  [[nodiscard]] std::string site() const;
  /// As a function gets it, and as `origin_request` takes it.
  [[nodiscard]] std::string packed() const;

  const HttpRequest& request;
  Visitor visitor;
  std::string_view authority;
  std::string host;
  RequestPath path;
  std::string query;  ///< With its question mark, in ASCII.
};

// These throw `Error` for a head that is malformed, or would break its message.

/// With no body yet. `asks_for_plain` keeps the origin from compressing its response.
ProxiedRequest origin_request(std::string_view packed, const OriginUrl& origin,
                              bool asks_for_plain);
HttpResponse unpack_response(std::string_view packed);

/// The head of a response that `proxied_response` has made.
std::string pack_response(const HttpResponse& response);
/// Makes a Location that names the origin, or a path under its prefix, name the site.
void relocate(ResponseHead& head, const OriginUrl& origin, const std::string& site);

/// What a route's function has replied.
struct Verdict {
  struct Start {
    std::string entry;
    std::string input;
    std::string idempotency_key;
    Params params;
  };

  /// Throws `Error`.
  explicit Verdict(std::vector<ObjectPtr> replies);

  std::optional<HttpResponse> response;  ///< With no body.
  std::optional<std::string> next;       ///< A packed head, or empty for the request's own.
  bool replaces_body = false;
  std::vector<ObjectPtr> body;
  std::vector<Start> starts;
};

/// For the public, who are told nothing of the cause.
HttpResponse plain_error(int status);

}  // namespace sakia::impl
