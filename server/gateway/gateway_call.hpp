// What a gateway's calls to other nodes have in common.
#pragma once

#include "actors/remote/mesh/directory.hpp"
#include "net/http/http_client.hpp"
#include "server/api/node_report.hpp"

#include <atomic>
#include <optional>
#include <string>

namespace sakia::impl {

/// Names the incarnation that a call is meant for. Without TLS, it is also the credential.
inline constexpr std::string_view incarnation_field = "Sakia-Incarnation";

/// Marks a request at the edge: its scheme, its visitor's address and its app, with spaces between.
inline constexpr std::string_view edge_request_field = "Sakia-Visit";

/// The `GatewayCounts` of all shards.
struct GatewayCounters {
  [[nodiscard]] GatewayCounts read() const { return {passed, held, failed}; }

  std::atomic<std::uint64_t> passed{0};
  std::atomic<std::uint64_t> held{0};
  std::atomic<std::uint64_t> failed{0};
};

/// How to reach the `calls` ports of the nodes.
struct NodeCaller {
  /// Throws `Error` if the node has no such port.
  [[nodiscard]] Upstream upstream_of(const Member& node) const;
  /// A line for the head of a call to it.
  [[nodiscard]] static std::string fields_for(const Member& node);

  const Directory& directory;
  HttpClient& client;
  std::optional<TlsContext> tls;
  GatewayCounters* counts = nullptr;  ///< Set for a gateway.
};

/// Null if that incarnation has left.
const Member* find_member(const ClusterView& view, const Member& node);
const Member* find_member(const ClusterView& view, NodeId node);
/// The follower that has numbered the request, if it still has its partition. Otherwise null.
const Member* find_holder(const ClusterView& view, const std::string& app, RequestId request);

/// A user's call that the gateway looks after. Only the gateway's thread may use it.
class GatewayCall {
 public:
  virtual ~GatewayCall() = default;

  /// Comes every few milliseconds. `changed` is the view, if that is new. Times are by `uptime`.
  virtual void tick(Duration now, const ClusterView* changed) = 0;
  [[nodiscard]] virtual bool is_finished() const = 0;
  /// Whether its caller would lose anything by making it again elsewhere.
  [[nodiscard]] virtual bool is_worth_waiting_for() const { return false; }
  /// The node is stopping.
  virtual void give_up() {}
};

}  // namespace sakia::impl
