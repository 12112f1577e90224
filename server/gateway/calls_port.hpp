#pragma once

#include "actors/remote/mesh/directory.hpp"
#include "server/api/api.hpp"
#include "server/edge/edge.hpp"

#include <optional>
#include <string>

namespace sakia::impl {

/// Answers the calls of gateways, for this node alone, and passes none on. Beside the API's routes,
/// it has two whose answers can be merged with other nodes':
///
///   GET /node/requests   {"page", "cursors": [one for each request], "apps": [those it covers]}
///   GET /node/logs       {"page", "run"}; `after` counts only if `run` is this process's
///
/// And `/node/children` starts or finds a child request for a `RemoteChildHost`. A
/// `PartitionCaller` posts a home's terms to `/node/terms`, and an invitation to `/node/follow`.
class CallsPort final : public HttpHandler {
 public:
  /// With mutual TLS, whoever has got through is a node.
  CallsPort(const Api& api, Edge& edge, const Directory& directory, bool has_tls);

  /// A gateway has checked those of `users`, and adds to a head.
  static HttpLimits limits_for(const HttpLimits& users);

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override { return problem(error); }

  /// Throws unless the call is from a node, and meant for this one.
  void check_caller(const HttpRequest& request) const;
  /// Set for a request at the edge.
  static std::optional<std::string> visited_app(const HttpRequest& request);

 private:
  void serve_edge_request(std::string_view edge_request, const HttpRequest& request,
                          const Responder& responder) const;
  void take_terms(const Responder& responder) const;
  /// Throws `Refused` for a call about a request that a follower leaves to the home.
  void check_holder(const FoundRoute& found) const;
  void list_requests(const Query& query, const Responder& responder) const;
  void read_log(const Query& query, const Responder& responder) const;

  const Api& api_;
  Edge& edge_;
  const std::string incarnation_;
  const bool has_tls_;
};

}  // namespace sakia::impl
