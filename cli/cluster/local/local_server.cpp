#include "cli/cluster/local/local_server.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <thread>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Arguments = std::vector<std::string>;

void append(Arguments& to, const Arguments& more) { to.insert(to.end(), more.begin(), more.end()); }

fs::path program_of(LocalServer::Kind kind) {
  const bool is_etcd = kind == LocalServer::Kind::etcd;
  const std::string name = is_etcd ? "etcd" : "redis-server";
  if (const auto program = find_program(name)) return *program;
  // Where dev.sh unpacks it.
  const fs::path tools = install_prefix() / "tools" / (is_etcd ? "etcd-server" : name) / "usr/bin";
  if (const auto program = find_program(tools / name)) return *program;
  throw Error{"cannot find " + name +
              " on PATH, and a cluster on this machine needs etcd 3.4 and Redis 7, or later ones; "
              "on Debian, run: apt-get install etcd-server redis-server"};
}

Arguments etcd_arguments(const fs::path& folder, const ReservedPort& port,
                         const ReservedPort& peer_port, const std::optional<TlsFiles>& tls) {
  const std::string scheme = tls ? "https://" : "http://";
  const std::string clients = scheme + port.address();
  const std::string peers = scheme + peer_port.address();
  Arguments all{program_of(LocalServer::Kind::etcd),
                "--data-dir=" + (folder / "data").string(),
                "--listen-client-urls=" + clients,
                "--advertise-client-urls=" + clients,
                "--listen-peer-urls=" + peers,
                "--initial-advertise-peer-urls=" + peers,
                "--initial-cluster=default=" + peers,
                "--heartbeat-interval=20",  // A lone member need not wait long to elect itself.
                "--election-timeout=200",
                "--auto-compaction-retention=1h",
                "--logger=zap"};
  if (!tls) return all;
  for (const std::string side : {"--", "--peer-"}) {
    append(all, {side + "client-cert-auth", side + "trusted-ca-file=" + tls->authority.string(),
                 side + "cert-file=" + tls->certificate.string(),
                 side + "key-file=" + tls->key.string()});
  }
  return all;
}

Arguments redis_arguments(const fs::path& folder, const ReservedPort& port,
                          const std::optional<TlsFiles>& tls) {
  const std::string number = std::to_string(port.number());
  Arguments all{program_of(LocalServer::Kind::redis), "--bind", "127.0.0.1", "--dir", folder};
  append(all, {"--save", "", "--appendonly", "yes", "--appendfsync", "always"});
  append(all, {"--port", tls ? "0" : number});
  if (!tls) return all;
  // Redis reads these after it has gone to its folder.
  append(all, {"--tls-port", number, "--tls-ca-cert-file", fs::absolute(tls->authority)});
  append(all, {"--tls-cert-file", fs::absolute(tls->certificate)});
  append(all, {"--tls-key-file", fs::absolute(tls->key)});
  return all;
}

std::string text_from(const fs::path& file, std::uintmax_t offset) {
  std::ifstream in{file};
  in.seekg(static_cast<std::streamoff>(offset));
  std::string text;
  std::getline(in, text, '\0');
  return text;
}

}  // namespace

ReservedPort::ReservedPort()
    : socket_{
          checked_fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "cannot open a socket")} {
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&place);
  socklen_t size = sizeof place;
  const int yes = 1;
  if (::setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::bind(socket_.get(), generic, size) != 0 ||
      ::getsockname(socket_.get(), generic, &size) != 0) {
    throw_errno("cannot find a free port on 127.0.0.1");
  }
  number_ = ntohs(place.sin_port);
}

LocalServer::LocalServer(Kind kind, const fs::path& folder, const Options& options)
    : kind_{kind}, log_{folder / "log"} {
  make_data_folder(folder);
  arguments_ = kind == Kind::etcd ? etcd_arguments(folder, port_, peer_port_.emplace(), options.tls)
                                  : redis_arguments(folder, port_, options.tls);
  append(arguments_, options.arguments);
  restart();
}

void LocalServer::check_installed() {
  for (const Kind kind : {Kind::etcd, Kind::redis}) program_of(kind);
}

void LocalServer::restart() {
  kill();
  if (kind_ == Kind::redis && fs::exists(log_.parent_path() / "appendonlydir")) {
    // Redis 7 cuts a torn command off its file, but leaves that command's transaction open, and its
    // next start drops all that was written since. So it has the first of the two with no clients,
    // and with no rewrite, after which the next would refuse to cut the transaction off.
    Arguments unreachable = arguments_;
    append(unreachable, {"--port", "0", "--unixsocket", "unused.sock"});
    append(unreachable, {"--auto-aof-rewrite-percentage", "0"});
    if (std::ranges::count(arguments_, "--tls-port") > 0) append(unreachable, {"--tls-port", "0"});
    start(unreachable);
    kill();
  }
  start(arguments_);
}

void LocalServer::start(const Arguments& arguments) {
  const std::uintmax_t log_start = fs::exists(log_) ? fs::file_size(log_) : 0;
  const Fd output{::open(log_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)};
  if (!output) throw_errno("cannot write " + log_.string());
  std::array<char*, 1> environment{};  // etcd would take settings from it.
  child_.emplace(arguments, environment.data(), output);
  await_ready(log_start);
}

void LocalServer::await_ready(std::uintmax_t log_start) {
  const char* sign = kind_ == Kind::etcd ? "serving client traffic" : "eady to accept connections";
  for (const Duration deadline = uptime() + 1min;; std::this_thread::sleep_for(5ms)) {
    const bool runs = is_running();
    const std::string said = text_from(log_, log_start);
    if (runs && said.find(sign) != std::string::npos) return;
    if (runs && uptime() < deadline) continue;
    kill();
    const std::size_t shown = std::min<std::size_t>(said.size(), 400);
    throw Error{arguments_[0] + " did not start; " + log_.string() +
                " ends with: " + one_line(said.substr(said.size() - shown))};
  }
}

}  // namespace sakia::impl
