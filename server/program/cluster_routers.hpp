// The `ShardRouter`s of a cluster's node. What another node answers stays on the shard where it has
// arrived, whose gateway passes it on.
#pragma once

#include "server/gateway/calls_port.hpp"
#include "server/gateway/gateway.hpp"
#include "server/program/shard_router.hpp"

#include <memory>
#include <utility>

namespace sakia::impl {

/// In front of a shard's gateway, on the users' port.
class GatewayRouter final : public ApiRouter {
 public:
  GatewayRouter(Api& api, std::shared_ptr<HttpServerGroup> port, const Directory& directory,
                Gateway& gateway)
      : ApiRouter{api, std::move(port)}, directory_{directory}, gateway_{gateway} {}

  void on_request(const HttpRequest& request, const Responder& responder) override;

 private:
  [[nodiscard]] bool is_only_passed_on(const FoundRoute& found, const HttpRequest& request) const;

  const Directory& directory_;
  const NodeId self_{directory_.self().incarnation};
  Gateway& gateway_;
};

/// The same on a port of the edge.
class VisitorRouter final : public ShardRouter {
 public:
  VisitorRouter(Service& service, std::shared_ptr<HttpServerGroup> port, const Directory& directory,
                Gateway& gateway)
      : ShardRouter{service, std::move(port)}, directory_{directory}, gateway_{gateway} {}

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override { return Edge::explain(error); }

 private:
  const Directory& directory_;
  const NodeId self_{directory_.self().incarnation};
  Gateway& gateway_;
};

/// In front of a shard's `CallsPort`.
class CallsRouter final : public ApiRouter {
 public:
  CallsRouter(Api& api, std::shared_ptr<HttpServerGroup> port, CallsPort& calls)
      : ApiRouter{api, std::move(port)}, calls_{calls} {}

  void on_request(const HttpRequest& request, const Responder& responder) override;

 private:
  [[nodiscard]] bool moves_any(const HttpRequest& request, const Responder& responder) const;

  CallsPort& calls_;
};

}  // namespace sakia::impl
