// Heads of requests and responses on their way between a visitor, a function and an origin. No
// clock, thread or socket.
#pragma once

#include "buckets/store/object.hpp"
#include "core/route_pattern.hpp"
#include "net/http/proxied_message.hpp"
#include "server/edge/forwarding.hpp"

#include <optional>
#include <string>
#include <vector>

namespace sakia::impl {

/// A request that has come to the edge. It refers to `request`.
struct Arrival {
  /// Throws `HttpError`.
  Arrival(const HttpRequest& given, Visitor who);

  /// Such as "https://example.com".
  [[nodiscard]] std::string site(const Forwarding& forwarding) const;
  /// As a function gets it, and as `origin_request` takes it.
  [[nodiscard]] std::string packed(const Forwarding& forwarding) const;

  const HttpRequest& request;
  Visitor visitor;
  std::string_view authority;
  std::string host;
  RequestPath path;
  std::string query;  ///< With its question mark, in ASCII.
};

// These throw `Error` for a head that is malformed, or would break its message.

/// With no body yet. It refuses a head that is for a host other than `site` and the origin. With
/// `needs_whole_body`, it asks for the whole response, uncompressed, whatever the head asks for.
ProxiedRequest origin_request(std::string_view packed, std::string_view site,
                              const OriginUrl& origin, bool needs_whole_body);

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

  std::optional<HttpResponse> response;      ///< With no body.
  std::optional<std::uint64_t> stated_size;  ///< By the Content-Length that it gave the response.
  std::optional<std::string> next;           ///< A packed head, or empty for the request's own.
  bool replaces_body = false;
  std::vector<ObjectPtr> body;
  std::vector<Start> starts;
};

/// For the public, who are told nothing of the cause.
HttpResponse plain_error(int status);

}  // namespace sakia::impl
