#include "server/program/lone_front.hpp"

#include "server/program/shard_statistics.hpp"

#include <utility>

namespace sakia::impl {

struct LoneFront::Shard {
  Shard(Backend backend, const Token& token, const std::shared_ptr<HttpServerGroup>& port,
        const EdgeSettings& settings, OpenVisits& visits)
      : service{backend.service},
        api{std::move(backend), token},
        router{api, port},
        edge{service, settings, visits} {}

  Service& service;
  Api api;
  ApiRouter router;
  EdgeFront edge;
  LoopServer users{service.node().loop()};
};

LoneFront::LoneFront(Service& service, Reporter& reporter, BackupSender& backups,
                     const StaticFiles& files, const Token& token, Ports ports)
    : shards_{std::make_shared<Shards>()} {
  const std::size_t count = service.shard_count();
  const auto users = std::make_shared<HttpServerGroup>(count);
  const auto statistics = statistics_of(shards_);
  for (std::size_t i = 0; i < count; ++i) {
    shards_->emplace_back(
        Backend{service.shard(i), reporter, files, statistics, lone_node_facts, &backups}, token,
        users, ports.edge, visits_);
  }
  // The first comes last, since it accepts for all.
  for (std::size_t i = count; i-- > 0;) {
    Shard& shard = (*shards_)[i];
    shard.users.start(users, i, i == 0 ? std::move(ports.users) : Fd{}, ports.users_tls,
                      ports.limits, shard.router);
  }
  for (const EdgePorts::Port& port : ports.visitors.all()) {
    const auto visitors = std::make_shared<HttpServerGroup>(count);
    for (std::size_t i = count; i-- > 0;) {
      Shard& shard = (*shards_)[i];
      shard.edge.serve(port, visitors, ports.limits,
                       std::make_unique<EdgeRouter>(shard.service, shard.edge.edge(), visitors));
    }
  }
}

LoneFront::~LoneFront() {
  stop_edge({});
  stop_api({});
}

void LoneFront::stop_edge(Duration patience) {
  const Duration deadline = uptime() + patience;
  for (Shard& shard : *shards_) shard.edge.finish(deadline - patience / 4 - uptime());
  for (Shard& shard : *shards_) shard.edge.stop(deadline - uptime());
}

void LoneFront::stop_api(Duration patience) {
  const Duration deadline = uptime() + patience;
  for (Shard& shard : *shards_) shard.users.stop(deadline - uptime());
}

}  // namespace sakia::impl
