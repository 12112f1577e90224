// lib/sakia/sakia-server, which `sakia serve` becomes.
#include "core/address_record.hpp"
#include "core/log.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "executor/sandbox/namespace_sandbox.hpp"
#include "server/api/api.hpp"
#include "server/api/backup_route.hpp"
#include "server/cluster/cluster_backup.hpp"
#include "server/cluster/cluster_node.hpp"
#include "server/program/cluster_front.hpp"
#include "server/program/config.hpp"
#include "server/program/edge_front.hpp"
#include "server/program/lone_front.hpp"

#include <fcntl.h>
#include <jemalloc/jemalloc.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <functional>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

/// For the answers of a node that has lost its lease, before it starts over.
constexpr Duration patience_after_loss = 500ms;

/// Posted at the first signal, and when a cluster's node has lost its lease.
sem_t has_news;
std::atomic<bool> is_asked_to_stop{false};

void await_news() {
  while (::sem_wait(&has_news) != 0) {
  }
}

/// Unlike a blocked or ignored signal, a handler does not pass on to child processes.
void set_up_signals() {
  ::sem_init(&has_news, 0, 0);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, [](int) {});
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int which) {
      if (is_asked_to_stop.exchange(true)) ::_exit(128 + which);
      ::sem_post(&has_news);
    });
  }
}

/// Connections must never take the descriptors that executors and the disk need.
void make_room_for_connections(ServerConfig& config, rlim_t descriptors_for_each) {
  HttpLimits& http = config.limits;
  // Each port has the limit, and a visitor may need a connection to an origin.
  for (const auto& port : {config.edge_listen, config.edge_tls_listen})
    descriptors_for_each += port ? 2 : 0;
  constexpr rlim_t for_the_rest = 16 * limits::executors;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp(http.connections * descriptors_for_each + for_the_rest,
                              files.rlim_cur, files.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &files);
  const rlim_t room =
      (files.rlim_cur - std::min(files.rlim_cur / 2, for_the_rest)) / descriptors_for_each;
  if (room >= http.connections) return;
  http.connections = room;
  log(LogLevel::warn, "it takes at most " + std::to_string(room) + " connections, since only " +
                          std::to_string(files.rlim_cur) + " files may be open (raise ulimit -n)");
}

/// Null if the default file cannot be made, since a server needs none until it has secrets.
std::shared_ptr<const SecretKey> secret_key_for(const ServerConfig& config) {
  namespace fs = std::filesystem;
  const bool is_default = config.secret_key_file.empty();
  try {
    const fs::path file = is_default ? default_secret_key_file() : config.secret_key_file;
    const fs::path& given = config.service.node.data_folder;
    const fs::path data = weakly_canonical(absolute(given.empty() ? default_data_folder() : given));
    if (*weakly_canonical(file).lexically_relative(data).begin() != "..") {
      throw UsageError{"the key for secrets, " + file.string() +
                       ", must lie outside the data folder; set secret_key_file"};
    }
    return std::make_shared<const SecretKey>(file);
  } catch (const std::exception& error) {
    if (!is_default) throw;
    log(LogLevel::warn, std::string{"apps can have no secrets: "} + error.what());
    return nullptr;
  }
}

/// Null if it is turned off.
std::shared_ptr<const Sandbox> sandbox_for(const ServerConfig& config) {
  const char* given = std::getenv("SAKIA_SANDBOX");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string_view choice = given == nullptr || *given == '\0' ? "on" : given;
  if (choice == "off") {
    log(LogLevel::warn, "SAKIA_SANDBOX is off, so deployed code has all the rights of the server");
    return nullptr;
  }
  if (choice != "on") throw UsageError{"SAKIA_SANDBOX is " + quote(choice) + "; write on or off"};
  SandboxSettings settings = config.sandbox;
  const std::filesystem::path& data = config.service.node.data_folder;
  settings.secrets.insert(settings.secrets.end(),
                          {data.empty() ? default_data_folder() : data, cache_folder()});
  if (const auto& key = config.service.secret_key) settings.secrets.push_back(key->file());
  for (auto& secret : settings.secrets) secret = weakly_canonical(absolute(secret));
  return std::make_shared<NamespaceSandbox>(std::move(settings));
}

/// Where users call. Those who come before it is served wait in the kernel's queue.
struct ApiPort {
  explicit ApiPort(const ServerConfig& config) {
    if (config.tls) tls.emplace(config.tls->certificate, config.tls->key);
    listener = Listener::open(config.listen);
    url = (tls ? "https://" : "http://") + to_string(listener.address);
    if (tls || listener.is_loopback) return;
    log(LogLevel::warn, url + " can be reached from other machines, and without TLS the token " +
                            "crosses the network in the clear; set [tls] in a --config file");
  }

  /// Tells this machine's clients that the folder's token may be sent here. The record must end
  /// before the port closes, since any program can then take the port.
  [[nodiscard]] Fd record_in(const Service& service) const {
    return record_address(service.data_folder(), tls ? "https" : "http", listener.socket.get());
  }

  std::optional<TlsContext> tls;
  Listener listener;
  std::string url;
};

Token token_in(const Service& service) {
  const std::filesystem::path file = service.data_folder() / "token";
  Token token = Token::from_file(file);
  log(LogLevel::info, "the token is in " + file.string());
  return token;
}

/// Returns its deadline, by `uptime`.
Duration begin_drain(const ServerConfig& config) {
  const Duration time = config.service.drain_time;
  log(LogLevel::info,
      "draining for up to " + format_duration(time) + "; a second signal stops it at once");
  return uptime() + time;
}

Duration patience_until(Duration deadline) { return std::max<Duration>(deadline - uptime(), 1s); }

void serve_alone(ServerConfig config, ServerLog& server_log) {
  std::optional<Token> token = Token::from_environment();
  make_room_for_connections(config, 1);
  const StaticFiles files{install_prefix() / "lib/sakia"};
  ApiPort entrance{config};

  EdgePorts edge_ports{config};
  Reporter reporter{server_log};
  Service service{config.service};
  if (!token) token = token_in(service);
  Fd address_record = entrance.record_in(service);
  BackupSender backups{service.data_folder()};
  LoneFront front{service,
                  reporter,
                  backups,
                  files,
                  *token,
                  {std::move(entrance.listener.socket), std::move(entrance.tls), config.limits,
                   edge_ports, config.edge}};
  edge_ports.announce();
  edge_ports.close();
  log(LogLevel::info, "listening on " + entrance.url);

  await_news();
  const Duration deadline = begin_drain(config);
  service.drain_until(deadline);
  front.stop_edge(patience_until(deadline));
  address_record = {};
  front.stop_api(patience_until(deadline));
}

/// A token that a gateway made for itself would work at no other.
void check_shared_token(const ServerConfig& config) {
  const std::filesystem::path& given = config.service.node.data_folder;
  const std::filesystem::path file = (given.empty() ? default_data_folder() : given) / "token";
  if (std::error_code ignored; std::filesystem::exists(file, ignored)) return;
  throw UsageError{"all gateways of a cluster need the same token; set SAKIA_TOKEN, or put it in " +
                   file.string()};
}

PeerSecurity security_of(const ClusterSettings& cluster) {
  if (cluster.tls) return PeerSecurity{*cluster.tls};
  return cluster.is_insecure ? PeerSecurity::insecure() : PeerSecurity{};
}

/// Each turn is an incarnation. They have only the users' port in common, so nothing that a node
/// knew before it lost its lease can reach the cluster afterwards.
void serve_in_cluster(ServerConfig config, const ClusterSettings& cluster, ServerLog& server_log) {
  std::optional<Token> token = Token::from_environment();
  if (!token && cluster.is_gateway) check_shared_token(config);
  const PeerSecurity security = security_of(cluster);
  make_room_for_connections(config, ClusterFront::descriptors_per_connection);
  const StaticFiles files{install_prefix() / "lib/sakia"};
  ApiPort entrance{config};

  Reporter reporter{server_log};
  EdgePorts edge_ports{config};
  edge_ports.announce();
  Fd address_record;
  for (bool is_first = true; !is_asked_to_stop; is_first = false) {
    Listener calls = security.listen(cluster.calls);
    ClusterNode node{cluster, config.service, security, calls.address,
                     [] { ::sem_post(&has_news); }};
    if (!token) token = token_in(node.service());
    if (is_first) address_record = entrance.record_in(node.service());
    Fd users =
        checked_fd(::fcntl(entrance.listener.socket.get(), F_DUPFD_CLOEXEC, 0), "cannot listen");
    BackupSender backups{
        node.service().data_folder(),
        std::bind_front(draft_cluster_backup, MembershipSettings{cluster.etcd, cluster.name},
                        cluster.postgres)};
    ClusterFront front{node.service(),
                       reporter,
                       node.directory(),
                       backups,
                       files,
                       *token,
                       {std::move(users), entrance.tls, std::move(calls.socket), security,
                        config.limits, edge_ports, config.edge}};
    if (is_first) log(LogLevel::info, "listening on " + entrance.url);

    await_news();
    if (node.has_ended()) {
      config.service.node.clock = node.clock();
      config.service.has_cluster_time = true;
      front.stop(patience_after_loss);
      continue;
    }
    entrance.listener.socket = {};
    edge_ports.close();
    const Duration deadline = begin_drain(config);
    node.drain(deadline);
    address_record = {};
    front.stop(patience_until(deadline));
  }
}

int exit_status_for(const std::exception& error) {
  return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1;
}

int run_main(const std::vector<std::string>& options) {
  set_up_signals();
  std::optional<ServerLog> server_log;
  bool logs_json = false;
  try {
    ServerConfig config = read_config(options);
    logs_json = config.log_format == LogFormat::json;
    server_log.emplace(LogOptions{.format = config.log_format});
    config.service.secret_key = secret_key_for(config);
    config.service.node.sandbox = sandbox_for(config);
    if (config.cluster) {
      serve_in_cluster(config, *config.cluster, *server_log);
    } else {
      serve_alone(config, *server_log);
    }
    log(LogLevel::info, "stopped");
    return 0;
  } catch (const std::exception& error) {
    if (logs_json) log(LogLevel::error, error.what());
    server_log.reset();
    if (!logs_json) std::fprintf(stderr, "sakia: %s\n", error.what());
    return exit_status_for(error);
  }
}

}  // namespace
}  // namespace sakia::impl

int main(int argc, char** argv) {
  // Or the free pages of a thread that has gone quiet would never go back to the system.
  bool on = true;
  ::mallctl("background_thread", nullptr, nullptr, &on, sizeof on);
  return sakia::impl::run_main({argv + 1, argv + argc});
}
