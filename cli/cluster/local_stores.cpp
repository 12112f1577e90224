#include "cli/cluster/local_stores.hpp"

#include "core/file.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "net/etcd/gateway.hpp"

namespace sakia::impl {
namespace {

/// Every user can read a command line, so the password goes in a file.
LocalServer::Options redis_options(const LocalFolder& folder) {
  const std::filesystem::path file = folder.path() / "redis.conf";
  replace_file(file, "requirepass " + json_string(folder.access().password) + "\n");
  return {folder.access().tls, {"--include", file}};
}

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
      redis_{LocalServer::Kind::redis, folder.path() / "redis", redis_options(folder)} {
  require_etcd_password(etcd_.address(), folder.access());
}

void LocalStores::revive() {
  for (const auto& [name, server] : {std::pair{"etcd", &etcd_}, std::pair{"Redis", &redis_}}) {
    if (server->is_running()) continue;
    log(LogLevel::warn, std::string{name} + " has ended; starting it again");
    server->restart();
  }
}

}  // namespace sakia::impl
