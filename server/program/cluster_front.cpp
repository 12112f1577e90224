#include "server/program/cluster_front.hpp"

#include "server/gateway/calls_port.hpp"
#include "server/gateway/gateway.hpp"
#include "server/gateway/remote_child_host.hpp"
#include "server/program/loop_server.hpp"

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

class ClusterFront::Impl {
 public:
  Impl(Service& service, Reporter& reporter, const Directory& directory, BackupSender& backups,
       StaticFiles files, Token token, Ports ports)
      : api_{{service, reporter, std::move(files),
              [this](const auto& done) { done(users_.statistics()); },
              [this] { return gateway_.get().facts(); }, &backups},
             std::move(token)},
        edge_{service, ports.edge, visits_},
        calls_port_{api_, edge_.edge(), directory, ports.security.tls().has_value()},
        partitions_{service.node().loop()},
        gateway_{service.node().loop()},
        children_{service.node().loop()},
        calls_{service.node().loop()},
        users_{service.node().loop()} {
    const std::optional<TlsContext>& tls = ports.security.tls();
    probe_silent_gateways(ports.calls);
    partitions_.start(service, directory, tls);
    gateway_.start(api_, edge_.edge(), directory, partitions_.get(), tls);
    children_.start(service, directory, tls);
    calls_.start(std::move(ports.calls), tls, CallsPort::limits_for(ports.limits), calls_port_);
    users_.start(std::move(ports.users), std::move(ports.users_tls), ports.limits, gateway_.get());
    edge_.serve(ports.visitors, ports.limits, gateway_.get().visitors());
  }

  void stop(Duration patience) {
    const Duration deadline = uptime() + patience;
    // Calls that are passed on leave some time for the last responses.
    gateway_.finish(patience * 3 / 4);
    if (gateway_.has_started()) run_on(loop(), [this] { gateway_.get().give_up(); });
    edge_.finish((deadline - uptime()) * 3 / 4);
    edge_.close_ports(deadline - uptime());
    users_.stop(deadline - uptime());
    calls_.stop(deadline - uptime());
    gateway_.stop({});
    partitions_.stop({});
    children_.stop({});
    edge_.stop({});
  }

 private:
  Loop& loop() { return api_.backend().service.node().loop(); }

  Api api_;
  OpenVisits visits_;
  EdgeFront edge_;
  CallsPort calls_port_;
  OnLoop<PartitionCaller> partitions_;
  OnLoop<Gateway> gateway_;
  OnLoop<RemoteChildHost> children_;
  LoopServer calls_;
  LoopServer users_;
};

ClusterFront::ClusterFront(Service& service, Reporter& reporter, const Directory& directory,
                           BackupSender& backups, StaticFiles files, Token token, Ports ports)
    : impl_{std::make_unique<Impl>(service, reporter, directory, backups, std::move(files),
                                   std::move(token), std::move(ports))} {}

ClusterFront::~ClusterFront() { stop({}); }

void ClusterFront::stop(Duration patience) { impl_->stop(patience); }

}  // namespace sakia::impl
