#pragma once

#include "net/http/proxied_message.hpp"
#include "net/loop.hpp"
#include "server/api/api.hpp"
#include "server/edge/edge.hpp"
#include "server/gateway/cluster_queries.hpp"
#include "server/gateway/destination.hpp"
#include "server/gateway/gateway_call.hpp"
#include "server/gateway/partition_caller.hpp"

#include <memory>
#include <vector>

namespace sakia::impl {

/// Takes users' calls on a node of a cluster, and leads each to where it is answered: this node's
/// `Api`, another's, or all of them. See docs/http.md. Each shard has one, which must
/// outlive its servers.
class Gateway final : public HttpHandler {
 public:
  /// `tls` is for the `calls` ports.
  Gateway(Loop& loop, const Api& api, Edge& edge, const Directory& directory,
          PartitionCaller& partitions, GatewayCounters& counts, std::optional<TlsContext> tls);
  Gateway(const Gateway&) = delete;
  ~Gateway() { loop_.remove(ticker_); }

  void on_request(const HttpRequest& request, const Responder& responder) override;
  HttpResponse explain(const std::exception& error) override { return problem(error); }

  /// For the ports of the edge.
  [[nodiscard]] HttpHandler& visitors() { return visitors_; }
  [[nodiscard]] NodeFacts facts() const;

  /// Refuses further calls.
  void stop() { is_stopping_ = true; }
  /// Whether all that is left could as well be asked of another gateway.
  [[nodiscard]] bool has_stopped() const;
  /// Answers what is left.
  void give_up();

 private:
  class Fallback;
  struct Ticker final : Loop::Member {
    explicit Ticker(Gateway& owner) : gateway{owner} {}
    void on_alarm() override { gateway.tick(); }
    Gateway& gateway;
  };
  struct Visitors final : HttpHandler {
    explicit Visitors(Gateway& owner) : gateway{owner} {}
    void on_request(const HttpRequest& request, const Responder& responder) override {
      gateway.on_edge_request(request, responder);
    }
    HttpResponse explain(const std::exception& error) override { return Edge::explain(error); }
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
  /// Whether this node is the first to ask. If it is not, it may name another in `destination`.
  bool comes_first(Destination& destination);
  /// For a new call of an app that followers would take, and whose home is another node.
  bool takes_spread_call(const ClusterView& view, Destination& destination);
  void pass_on(Destination destination, ProxiedRequest request, const Responder& responder);
  void add(std::shared_ptr<GatewayCall> gateway_call);
  void tick();

  Loop& loop_;
  Ticker ticker_{*this};
  const Api& api_;
  Edge& edge_;
  PartitionCaller& partitions_;
  Visitors visitors_{*this};
  const Member self_;
  HttpClient client_;
  NodeCaller nodes_;
  std::vector<std::shared_ptr<GatewayCall>> gateway_calls_;
  std::shared_ptr<const ClusterView> view_;  ///< As of the last tick.
  std::uint32_t turn_ = 0;                   ///< For spreading calls over partitions.
  bool is_stopping_ = false;
};

}  // namespace sakia::impl
