#include "cli/cluster/local_stores.hpp"

#include "core/log.hpp"
#include "net/etcd/gateway.hpp"

namespace sakia::impl {
namespace {

/// Each of 64 nodes may have 9, and backups and an administrator need some too.
constexpr const char* most_postgres_connections = "--max_connections=700";

/// It may have been done before, in whole or in part.
void require_etcd_password(const std::string& address, const Access& root) {
  etcd::Gateway gateway{{{address}, root, std::chrono::seconds{30}}};
  try {
    gateway.call("auth/user/add", {{"name", root.user}, {"password", root.password}});
  } catch (const etcd::Refusal& refusal) {
    if (refusal.code != etcd::Refusal::failed_precondition) throw;
  }
  gateway.call("auth/user/grant", {{"user", root.user}, {"role", "root"}});
  gateway.call("auth/enable", etcd::Json::object());
}

}  // namespace

// A slow hash adds nothing to a password of 256 random bits.
LocalStores::LocalStores(const LocalFolder& folder)
    : etcd_{LocalServer::Kind::etcd,
            folder.path() / "etcd",
            {folder.access().tls, {"--bcrypt-cost=4"}}},
      postgres_{LocalServer::Kind::postgres,
                folder.path() / "postgres",
                {folder.access().tls, {most_postgres_connections}, folder.access().password}} {
  require_etcd_password(etcd_.address(), folder.access());
}

void LocalStores::revive() {
  for (LocalServer* server : {&etcd_, &postgres_}) {
    if (server->is_running()) continue;
    log(LogLevel::warn, server->name() + " has ended; starting it again");
    server->restart();
  }
}

}  // namespace sakia::impl
