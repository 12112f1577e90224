#include "server/program/cluster_front.hpp"

#include "server/gateway/remote_child_host.hpp"
#include "server/program/cluster_routers.hpp"
#include "server/program/loop_server.hpp"
#include "server/program/shard_statistics.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <utility>

namespace sakia::impl {
namespace {

/// So that the calls of a gateway which is out of reach end after 10 s. Connections inherit it.
void probe_silent_gateways(const Fd& listener) {
  for (const auto& [option, value] :
       {std::pair{TCP_KEEPIDLE, 5}, {TCP_KEEPINTVL, 1}, {TCP_KEEPCNT, 5}}) {
    ::setsockopt(listener.get(), IPPROTO_TCP, option, &value, sizeof value);
  }
}

}  // namespace

struct ClusterFront::Shard {
  Shard(Backend backend, const Token& token, const Directory& directory, const Ports& ports,
        OpenVisits& visits, GatewayCounters& counts)
      : service{backend.service},
        api{with_facts(std::move(backend)), token},
        edge{service, ports.edge, visits},
        calls_port{api, edge.edge(), directory, ports.security.tls().has_value()} {
    const std::optional<TlsContext>& tls = ports.security.tls();
    partitions.start(service, directory, tls);
    gateway.start(api, edge.edge(), directory, partitions.get(), counts, tls);
    children.start(service, directory, tls);
  }

  Backend with_facts(Backend backend) {
    backend.node_facts = [this] { return gateway.get().facts(); };
    return backend;
  }

  Service& service;
  Loop& loop = service.node().loop();
  Api api;
  EdgeFront edge;
  CallsPort calls_port;
  OnLoop<PartitionCaller> partitions{loop};
  OnLoop<Gateway> gateway{loop};
  OnLoop<RemoteChildHost> children{loop};
  std::optional<CallsRouter> calls_router;
  std::optional<GatewayRouter> users_router;
  LoopServer calls{loop};
  LoopServer users{loop};
};

ClusterFront::ClusterFront(Service& service, Reporter& reporter, const Directory& directory,
                           BackupSender& backups, const StaticFiles& files, const Token& token,
                           Ports ports)
    : counts_{std::make_unique<GatewayCounters>()}, shards_{std::make_shared<Shards>()} {
  const std::size_t count = service.shard_count();
  for (std::size_t i = 0; i < count; ++i) {
    shards_->emplace_back(
        Backend{service.shard(i), reporter, files, statistics_of(shards_), {}, &backups}, token,
        directory, ports, visits_, *counts_);
  }
  probe_silent_gateways(ports.calls);
  // In each group the first comes last, since it accepts for all.
  const auto calls = std::make_shared<HttpServerGroup>(count);
  const auto users = std::make_shared<HttpServerGroup>(count);
  for (std::size_t i = count; i-- > 0;) {
    Shard& shard = (*shards_)[i];
    shard.calls.start(calls, i, i == 0 ? std::move(ports.calls) : Fd{}, ports.security.tls(),
                      CallsPort::limits_for(ports.limits),
                      shard.calls_router.emplace(shard.api, calls, shard.calls_port));
    shard.users.start(users, i, i == 0 ? std::move(ports.users) : Fd{}, ports.users_tls,
                      ports.limits,
                      shard.users_router.emplace(shard.api, users, directory, shard.gateway.get()));
  }
  for (const EdgePorts::Port& port : ports.visitors.all()) {
    const auto visitors = std::make_shared<HttpServerGroup>(count);
    for (std::size_t i = count; i-- > 0;) {
      Shard& shard = (*shards_)[i];
      shard.edge.serve(
          port, visitors, ports.limits,
          std::make_unique<VisitorRouter>(shard.service, visitors, directory, shard.gateway.get()));
    }
  }
}

ClusterFront::~ClusterFront() { stop({}); }

void ClusterFront::stop(Duration patience) {
  const Duration deadline = uptime() + patience;
  const auto on_gateways = [this](void (Gateway::*step)()) {
    for (Shard& shard : *shards_) {
      if (shard.gateway.has_started()) run_on(shard.loop, [&] { (shard.gateway.get().*step)(); });
    }
  };
  on_gateways(&Gateway::stop);
  // Calls that are passed on leave some time for the last responses.
  for (Shard& shard : *shards_) shard.gateway.finish(deadline - patience / 4 - uptime());
  on_gateways(&Gateway::give_up);
  const Duration edge_deadline = deadline - (deadline - uptime()) / 4;
  for (Shard& shard : *shards_) shard.edge.finish(edge_deadline - uptime());
  for (Shard& shard : *shards_) shard.edge.close_ports(deadline - uptime());
  for (Shard& shard : *shards_) shard.users.stop(deadline - uptime());
  for (Shard& shard : *shards_) shard.calls.stop(deadline - uptime());
  for (Shard& shard : *shards_) {
    shard.gateway.stop({});
    shard.partitions.stop({});
    shard.children.stop({});
    shard.edge.stop({});
  }
}

}  // namespace sakia::impl
