// lib/sakia/sakia-server, which `sakia serve` becomes.
#include "core/log.hpp"
#include "core/paths.hpp"
#include "core/units.hpp"
#include "server/api/api.hpp"
#include "server/program/config.hpp"
#include "server/program/loop_server.hpp"

#include <semaphore.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <future>

namespace sakia::impl {
namespace {

using namespace std::chrono_literals;

sem_t asked_to_stop;

/// Unlike a blocked or ignored signal, a handler does not pass on to child processes.
void set_up_signals() {
  ::sem_init(&asked_to_stop, 0, 0);
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, [](int) {});
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int which) {
      static std::atomic<bool> has_asked{false};
      if (has_asked.exchange(true)) ::_exit(128 + which);
      ::sem_post(&asked_to_stop);
    });
  }
}

/// Connections must never take the descriptors that executors and the disk need.
void make_room_for_connections(HttpLimits& http) {
  constexpr rlim_t for_the_rest = 16 * limits::executors;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp(http.connections + for_the_rest, files.rlim_cur, files.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &files);
  const rlim_t room = files.rlim_cur - std::min(files.rlim_cur / 2, for_the_rest);
  if (room >= http.connections) return;
  http.connections = room;
  log(LogLevel::warn, "it takes at most " + std::to_string(room) + " connections, since only " +
                          std::to_string(files.rlim_cur) + " files may be open (raise ulimit -n)");
}

void drain(Service& service, Duration time) {
  const auto drained = std::make_shared<std::promise<Answer<Done>>>();
  service.drain(time, [drained](Answer<Done> answer) { drained->set_value(std::move(answer)); });
  const Answer<Done> answer = drained->get_future().get();
  if (const auto* refusal = std::get_if<Refusal>(&answer)) log(LogLevel::warn, refusal->detail);
}

void serve(ServerConfig config, ServerLog& server_log) {
  std::optional<Token> token = Token::from_environment();
  std::optional<TlsContext> tls;
  if (config.tls) tls.emplace(config.tls->certificate, config.tls->key);
  make_room_for_connections(config.limits);
  StaticFiles files{install_prefix() / "lib/sakia"};
  // Clients that come while it recovers wait in the kernel's queue.
  Listener listener = Listener::open(config.listen);
  const std::string url = (tls ? "https://" : "http://") + to_string(listener.address);
  if (!tls && !listener.is_loopback) {
    log(LogLevel::warn, url + " can be reached from other machines, and without TLS the token " +
                            "crosses the network in the clear; set [tls] in a --config file");
  }

  Reporter reporter{server_log};
  Service service{config.service};
  if (!token) {
    const std::filesystem::path file = service.data_folder() / "token";
    token = Token::from_file(file);
    log(LogLevel::info, "the token is in " + file.string());
  }
  std::optional<Api> api;
  LoopServer http{service.node().loop()};
  api.emplace(Backend{service, reporter, std::move(files), [&http] { return http.statistics(); }},
              std::move(*token));
  http.start(std::move(listener.socket), std::move(tls), config.limits, *api);
  log(LogLevel::info, "listening on " + url);

  while (::sem_wait(&asked_to_stop) != 0) {
  }
  const Duration drain_time = config.service.drain_time;
  log(LogLevel::info,
      "draining for up to " + format_duration(drain_time) + "; a second signal stops it at once");
  const Duration deadline = uptime() + drain_time;
  drain(service, drain_time);
  http.stop(std::max<Duration>(deadline - uptime(), 1s));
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
    serve(config, server_log.emplace(LogOptions{.format = config.log_format}));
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

int main(int argc, char** argv) { return sakia::impl::run_main({argv + 1, argv + argc}); }
