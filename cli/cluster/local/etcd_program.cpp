#include "cli/cluster/local/etcd_program.hpp"

namespace sakia::impl {

std::filesystem::path find_etcd() {
  if (const auto program = find_server("etcd", "etcd-server")) return *program;
  throw_not_installed("etcd");
}

ServerProgram etcd_program(const std::filesystem::path& folder, const ReservedPort& port,
                           const ReservedPort& peer_port, const ServerOptions& options) {
  const std::optional<TlsFiles>& tls = options.tls;
  const std::string scheme = tls ? "https://" : "http://";
  const std::string clients = scheme + port.address();
  const std::string peers = scheme + peer_port.address();
  ServerProgram etcd{.name = "etcd", .ready_sign = "serving client traffic"};
  etcd.add({find_etcd(), "--data-dir=" + (folder / "data").string(), "--logger=zap"});
  etcd.add({"--listen-client-urls=" + clients, "--advertise-client-urls=" + clients});
  etcd.add({"--listen-peer-urls=" + peers, "--initial-advertise-peer-urls=" + peers});
  etcd.add({"--initial-cluster=default=" + peers, "--auto-compaction-retention=1h"});
  // A lone member need not wait long to elect itself.
  for (const char* flag : {"--heartbeat-interval=20", "--election-timeout=200"}) etcd.add({flag});
  if (!tls) return etcd;
  for (const std::string side : {"--", "--peer-"}) {
    etcd.add({side + "client-cert-auth", side + "trusted-ca-file=" + tls->authority.string(),
              side + "cert-file=" + tls->certificate.string(),
              side + "key-file=" + tls->key.string()});
  }
  return etcd;
}

}  // namespace sakia::impl
