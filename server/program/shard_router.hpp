// Handlers that move each request, with its connection, to the shard that answers it.
#pragma once

#include "server/api/api.hpp"
#include "server/edge/edge.hpp"

#include <memory>
#include <string_view>
#include <utility>

namespace sakia::impl {

/// In front of one shard's handler of one port.
class ShardRouter : public HttpHandler {
 public:
  ShardRouter(Service& service, std::shared_ptr<HttpServerGroup> port)
      : service_{service}, port_{std::move(port)} {}
  ShardRouter(const ShardRouter&) = delete;
  virtual ~ShardRouter() = default;

 protected:
  // These return whether the request has left. They throw `HttpError` if it must and cannot.

  [[nodiscard]] bool moves_to(std::size_t shard, const Responder& responder) const;
  /// A call stays, unless only the first shard takes it, or this one has more than its share of the
  /// connections.
  [[nodiscard]] bool moves_call(std::string_view app, const HttpRequest& request,
                                const Responder& responder) const;

  Service& service_;

 private:
  const std::shared_ptr<HttpServerGroup> port_;
};

class ApiRouter : public ShardRouter {
 public:
  ApiRouter(Api& api, std::shared_ptr<HttpServerGroup> port)
      : ShardRouter{api.backend().service, std::move(port)}, api_{api} {}

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override { return problem(error); }

 protected:
  [[nodiscard]] bool moves(const FoundRoute& found, const HttpRequest& request,
                           const Responder& responder) const;

  Api& api_;
};

class EdgeRouter final : public ShardRouter {
 public:
  EdgeRouter(Service& service, Edge& edge, std::shared_ptr<HttpServerGroup> port)
      : ShardRouter{service, std::move(port)}, edge_{edge} {}

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override { return Edge::explain(error); }

 private:
  Edge& edge_;
};

}  // namespace sakia::impl
