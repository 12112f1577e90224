#pragma once

#include "server/edge/edge.hpp"
#include "server/program/config.hpp"
#include "server/program/loop_server.hpp"
#include "server/program/shard_router.hpp"

#include <list>

namespace sakia::impl {

/// Where the public call. Those who come before they are served wait in the kernel's queue.
class EdgePorts {
 public:
  struct Port {
    Listener listener;
    std::optional<TlsContext> tls;
  };

  /// Opens those that the settings name. Throws `Error`.
  explicit EdgePorts(const ServerConfig& config);

  [[nodiscard]] const std::vector<Port>& all() const { return ports_; }
  void announce() const;
  void close() { ports_.clear(); }

 private:
  std::vector<Port> ports_;
};

/// An `Edge` and the servers of its ports, on the node's loop. Its owner is another thread.
class EdgeFront {
 public:
  EdgeFront(Service& service, const EdgeSettings& settings, OpenVisits& visits);
  ~EdgeFront() { stop({}); }

  /// Only the loop's thread may call it.
  [[nodiscard]] Edge& edge() { return edge_.get(); }
  /// As one shard of those in `group`, of which the first listens.
  void serve(const EdgePorts::Port& port, const std::shared_ptr<HttpServerGroup>& group,
             const HttpLimits& limits, std::unique_ptr<ShardRouter> router);

  /// Takes no more requests, and returns once those that it has are answered, or after `patience`.
  void finish(Duration patience) { edge_.finish(patience); }
  void close_ports(Duration patience);
  /// All of that, for good.
  void stop(Duration patience);

 private:
  Service& service_;
  Loop& loop_ = service_.node().loop();
  OnLoop<Edge> edge_{loop_};
  std::list<std::unique_ptr<ShardRouter>> routers_;
  std::list<LoopServer> servers_;
};

}  // namespace sakia::impl
