#include "server/program/edge_front.hpp"

#include "core/log.hpp"

#include <fcntl.h>

namespace sakia::impl {
namespace {

Fd copy_of(const Listener& listener) {
  return checked_fd(::fcntl(listener.socket.get(), F_DUPFD_CLOEXEC, 0), "cannot listen");
}

}  // namespace

EdgePorts::EdgePorts(const ServerConfig& config) {
  if (config.edge_listen) ports_.push_back({Listener::open(*config.edge_listen)});
  if (!config.edge_tls_listen) return;
  std::vector<TlsContext> choices;
  for (const auto& [certificate, key] : config.edge_certificates)
    choices.emplace_back(certificate, key);
  ports_.push_back(
      {Listener::open(*config.edge_tls_listen), TlsContext::choosing(std::move(choices))});
}

void EdgePorts::announce() const {
  for (const auto& [listener, tls] : ports_) {
    log(LogLevel::info, std::string{"serving routes at "} + (tls ? "https://" : "http://") +
                            to_string(listener.address));
  }
}

EdgeFront::EdgeFront(Service& service, const EdgeSettings& settings, OpenVisits& visits)
    : service_{service} {
  edge_.start(service, settings, visits);
}

void EdgeFront::serve(const EdgePorts::Port& port, const std::shared_ptr<HttpServerGroup>& group,
                      const HttpLimits& limits, std::unique_ptr<ShardRouter> router) {
  const std::size_t shard = service_.shard_index();
  servers_.emplace_back(loop_).start(group, shard, shard == 0 ? copy_of(port.listener) : Fd{},
                                     port.tls, limits, *routers_.emplace_back(std::move(router)));
}

void EdgeFront::close_ports(Duration patience) {
  const Duration deadline = uptime() + patience;
  for (LoopServer& server : servers_) server.stop(deadline - uptime());
}

void EdgeFront::stop(Duration patience) {
  const Duration deadline = uptime() + patience;
  finish(patience * 3 / 4);
  close_ports(deadline - uptime());
  edge_.stop({});
}

}  // namespace sakia::impl
