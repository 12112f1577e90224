#include "cluster/local/local_server.hpp"

#include <sakia/error.hpp>
#include "core/clock.hpp"
#include "core/text.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Arguments = std::vector<std::string>;

void append(Arguments& to, const Arguments& more) { to.insert(to.end(), more.begin(), more.end()); }

Arguments etcd_arguments(const fs::path& folder, const ReservedPort& port,
                         const ReservedPort& peer_port, const std::optional<TlsFiles>& tls) {
  const std::string scheme = tls ? "https://" : "http://";
  const std::string clients = scheme + port.address();
  const std::string peers = scheme + peer_port.address();
  Arguments all{"etcd",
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
  Arguments all{"redis-server", "--bind", "127.0.0.1", "--dir", folder};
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
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) throw Error{"cannot make the folder " + folder.string() + ": " + error.message()};
  arguments_ = kind == Kind::etcd ? etcd_arguments(folder, port_, peer_port_.emplace(), options.tls)
                                  : redis_arguments(folder, port_, options.tls);
  append(arguments_, options.arguments);
  restart();
}

void LocalServer::kill() {
  if (pid_ == 0) return;
  ::kill(-pid_, SIGKILL);  // With the child in which Redis rewrites its file.
  while (::waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
}

void LocalServer::restart() {
  kill();
  const std::uintmax_t log_start = fs::exists(log_) ? fs::file_size(log_) : 0;
  spawn();
  await_ready(log_start);
}

void LocalServer::spawn() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const Fd input{ends[0]};
  lifeline_ = Fd{ends[1]};
  const Fd output{::open(log_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)};
  if (!output) throw_errno("cannot write " + log_.string());

  std::vector<char*> words;
  for (std::string& word : arguments_) words.push_back(word.data());
  words.push_back(nullptr);
  std::array<char*, 1> environment{};  // etcd would take settings from it.
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    ::posix_spawn_file_actions_adddup2(&files, output.get(), stream);
  }
  // In a session of its own, Ctrl-C does not take it from nodes that are still stopping.
  posix_spawnattr_t session;
  ::posix_spawnattr_init(&session);
  ::posix_spawnattr_setflags(&session, POSIX_SPAWN_SETSID);
  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, words[0], &files, &session, words.data(), environment.data());
  ::posix_spawnattr_destroy(&session);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    throw Error{"cannot start " + arguments_[0] + ": " + std::strerror(error) +
                "; Debian has it in " + (kind_ == Kind::etcd ? "etcd-server" : "redis-server")};
  }
  pid_ = child;
  // A parent-death signal would come as soon as the calling thread ends.
  ::fcntl(input.get(), F_SETOWN, -child);
  ::fcntl(input.get(), F_SETSIG, SIGKILL);
  ::fcntl(input.get(), F_SETFL, O_ASYNC);
}

void LocalServer::await_ready(std::uintmax_t log_start) {
  const char* sign = kind_ == Kind::etcd ? "serving client traffic" : "eady to accept connections";
  for (const Duration deadline = uptime() + 1min;; std::this_thread::sleep_for(5ms)) {
    if (::waitpid(pid_, nullptr, WNOHANG) == pid_) pid_ = 0;
    const std::string said = text_from(log_, log_start);
    if (pid_ != 0 && said.find(sign) != std::string::npos) return;
    if (pid_ != 0 && uptime() < deadline) continue;
    kill();
    const std::size_t shown = std::min<std::size_t>(said.size(), 400);
    throw Error{arguments_[0] + " did not start; " + log_.string() +
                " ends with: " + one_line(said.substr(said.size() - shown))};
  }
}

}  // namespace sakia::impl
