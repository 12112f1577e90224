#pragma once

#include "net/http/proxied_message.hpp"
#include "server/api/api.hpp"
#include "server/edge/edge.hpp"
#include "server/gateway/cluster_queries.hpp"
#include "server/gateway/destination.hpp"
#include "server/gateway/gateway_call.hpp"

#include <functional>
#include <memory>
#include <vector>

namespace sakia::impl {

/// Takes users' calls on a node of a cluster, and leads each to where it is answered: this node's
/// `Api`, another's, or all of them. See docs/http.md. It is driven as an `HttpServer` is, on its
/// server's thread, and must outlive that.
class Gateway final : public HttpHandler {
 public:
  /// `tls` is for the `calls` ports.
  Gateway(const Api& api, Edge& edge, const Directory& directory, std::optional<TlsContext> tls,
          std::function<void()> wake);

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override { return problem(error); }

  /// For the ports of the edge.
  [[nodiscard]] HttpHandler& visitors() { return visitors_; }
  [[nodiscard]] NodeFacts facts() const;

  [[nodiscard]] int fd() const { return client_.fd(); }
  void poll();
  void work();
  [[nodiscard]] Duration deadline() const;

  /// Refuses further calls.
  void stop() { is_stopping_ = true; }
  /// Whether all that is left could as well be asked of another gateway.
  [[nodiscard]] bool has_stopped() const;
  /// Answers what is left.
  void give_up();

 private:
  class Fallback;
  struct Visitors final : HttpHandler {
    explicit Visitors(Gateway& owner) : gateway{owner} {}
    void on_request(const HttpRequest& request, const Responder& responder) override {
      gateway.on_edge_request(request, responder);
    }
    HttpResponse explain(const std::exception& error) override {
      return gateway.edge_.explain(error);
    }
    Gateway& gateway;
  };

  void on_edge_request(const HttpRequest& request, const Responder& responder);
  /// Counts a call of that function, and says where it is best served if it is synchronous.
  static NodeId steer(const RoutingTable& sign, std::optional<FunctionIndex> entry);
  /// Returns true if this node is to answer. Otherwise it has passed the call on.
  bool lead(Destination destination, const HttpRequest& request, const Responder& responder);

  void serve_without_role(const FoundRoute& found, const HttpRequest& request,
                          const Responder& responder) const;
  [[nodiscard]] std::unique_ptr<ClusterQuery> cluster_query_for(const FoundRoute& found) const;
  [[nodiscard]] bool owns(const std::optional<std::string>& app) const;
  void pass_on(Destination destination, ProxiedRequest request, const Responder& responder);
  void add(std::shared_ptr<GatewayCall> gateway_call);
  void tick();

  const Api& api_;
  Edge& edge_;
  Visitors visitors_{*this};
  const Member self_;
  const std::function<void()> wake_;
  HttpClient client_;
  NodeCaller nodes_;
  std::vector<std::shared_ptr<GatewayCall>> gateway_calls_;
  std::shared_ptr<const ClusterView> view_;  ///< As of the last tick.
  Duration next_tick_ = Duration::max();
  bool is_stopping_ = false;
};

}  // namespace sakia::impl
