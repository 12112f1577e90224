#pragma once

#include "net/responder.hpp"
#include "server/api/routes.hpp"
#include "server/api/token.hpp"

namespace sakia::impl {

/// Leads each request to its route, if it has the token. See docs/http.md.
class Api final : public HttpHandler {
 public:
  Api(Backend backend, Token token) : backend_{std::move(backend)}, token_{std::move(token)} {}

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override { return problem(error); }

 private:
  void check_token(const HttpRequest& request) const;

  const Backend backend_;
  const Token token_;
};

}  // namespace sakia::impl
