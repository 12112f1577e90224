#include "cli/cluster/local/redis_program.hpp"

#include <sakia/error.hpp>

#include <algorithm>

namespace sakia::impl {

ServerProgram redis_program(const std::filesystem::path& folder, const ReservedPort& port,
                            const ServerOptions& options) {
  const auto program = find_server("redis-server", "redis-server");
  if (!program) {
    throw Error{"cannot find redis-server on PATH; on Debian, run: apt-get install redis-server"};
  }
  const std::optional<TlsFiles>& tls = options.tls;
  const std::string number = std::to_string(port.number());
  ServerProgram redis{.name = "Redis", .ready_sign = "eady to accept connections"};
  redis.start_time = std::chrono::hours{1};  // It first loads all its data.
  redis.add({*program, "--bind", "127.0.0.1", "--dir", folder, "--port", tls ? "0" : number});
  redis.add({"--save", "", "--appendonly", "yes", "--appendfsync", "always"});
  if (!tls) return redis;
  // Redis reads these after it has gone to its folder.
  redis.add({"--tls-port", number, "--tls-ca-cert-file", absolute(tls->authority)});
  redis.add({"--tls-cert-file", absolute(tls->certificate), "--tls-key-file", absolute(tls->key)});
  return redis;
}

ServerProgram redis_without_clients(ServerProgram redis) {
  redis.add({"--port", "0", "--unixsocket", "unused.sock", "--auto-aof-rewrite-percentage", "0"});
  if (std::ranges::count(redis.command, "--tls-port") > 0) redis.add({"--tls-port", "0"});
  return redis;
}

}  // namespace sakia::impl
