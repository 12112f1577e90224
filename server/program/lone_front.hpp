#pragma once

#include "server/api/backup_route.hpp"
#include "server/program/edge_front.hpp"

#include <deque>
#include <memory>
#include <optional>

namespace sakia::impl {

/// The HTTP of a server on its own, on all its shards. Its owner is another thread.
class LoneFront {
 public:
  struct Ports {
    Fd users;
    std::optional<TlsContext> users_tls;
    HttpLimits limits;
    const EdgePorts& visitors;
    EdgeSettings edge;
  };

  /// The references must outlive it.
  LoneFront(Service& service, Reporter& reporter, BackupSender& backups, const StaticFiles& files,
            const Token& token, Ports ports);
  ~LoneFront();

  // Each returns once the requests that it has are answered, or after `patience`.
  void stop_edge(Duration patience);
  void stop_api(Duration patience);

 private:
  struct Shard;
  using Shards = std::deque<Shard>;

  OpenVisits visits_;
  std::shared_ptr<Shards> shards_;
};

}  // namespace sakia::impl
