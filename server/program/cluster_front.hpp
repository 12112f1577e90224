#pragma once

#include "actors/remote/mesh/directory.hpp"
#include "actors/service/service.hpp"
#include "net/http/http_limits.hpp"
#include "net/peer/security.hpp"
#include "net/tls_context.hpp"
#include "server/api/backup_route.hpp"
#include "server/api/reporter.hpp"
#include "server/api/static_files.hpp"
#include "server/api/token.hpp"
#include "server/program/edge_front.hpp"

#include <deque>
#include <memory>
#include <optional>

namespace sakia::impl {

struct GatewayCounters;

/// Serves the HTTP ports of a cluster's node, whatever its roles, on all its shards. Its owner is
/// another thread.
class ClusterFront {
 public:
  /// A connection of a user may take this many descriptors in the cluster's nodes.
  static constexpr std::uint64_t descriptors_per_connection = 3;

  struct Ports {
    Fd users;  ///< Listens on `--listen`.
    std::optional<TlsContext> users_tls;
    Fd calls;  ///< Listens on what `Member::addresses` has under "calls".
    PeerSecurity security;
    HttpLimits limits;
    const EdgePorts& visitors;
    const EdgeSettings& edge;
  };

  /// Starts to serve. The first four must outlive it.
  ClusterFront(Service& service, Reporter& reporter, const Directory& directory,
               BackupSender& backups, const StaticFiles& files, const Token& token, Ports ports);
  ~ClusterFront();

  /// Takes no more calls, and lets those that it has passed on end. Returns once every response is
  /// sent, or after `patience`.
  void stop(Duration patience);

 private:
  struct Shard;
  using Shards = std::deque<Shard>;

  OpenVisits visits_;
  std::unique_ptr<GatewayCounters> counts_;
  std::shared_ptr<Shards> shards_;
};

}  // namespace sakia::impl
