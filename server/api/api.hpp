#pragma once

#include "net/http/responder.hpp"
#include "server/api/routes.hpp"
#include "server/api/token.hpp"

namespace sakia::impl {

struct ApiRoute {
  std::string_view method;
  std::string_view path;  ///< A name in braces stands for any segment.
  void (*handle)(const Routed&);
  std::string_view query_keys = {};
};

/// Its views are into the request's head, and not decoded.
struct FoundRoute {
  const ApiRoute* route = nullptr;  ///< Null if there is none.
  std::string_view path;
  std::string_view query;
  std::array<std::string_view, 2> names;
  bool needs_token = false;
};

FoundRoute find_route(const HttpRequest& request);

/// Leads each request to its route, if it has the token. See docs/http.md.
class Api {
 public:
  Api(Backend backend, Token token) : backend_{std::move(backend)}, token_{std::move(token)} {}

  /// Throws `HttpError`.
  void check_token(const HttpRequest& request) const;
  void serve(const FoundRoute& found, const HttpRequest& request, const Responder& responder) const;

  [[nodiscard]] const Backend& backend() const { return backend_; }

 private:
  const Backend backend_;
  const Token token_;
};

}  // namespace sakia::impl
