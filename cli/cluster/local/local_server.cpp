#include "cli/cluster/local/local_server.hpp"

#include <sakia/error.hpp>
#include "cli/cluster/local/etcd_program.hpp"
#include "cli/cluster/local/postgres_installation.hpp"
#include "cli/cluster/local/postgres_program.hpp"
#include "cli/cluster/local/redis_program.hpp"
#include "core/clock.hpp"
#include "core/paths.hpp"

#include <array>
#include <thread>

namespace sakia::impl {

LocalServer::LocalServer(Kind kind, const std::filesystem::path& folder, const Options& options)
    : kind_{kind}, folder_{folder}, log_{folder / "log"} {
  make_data_folder(folder);
  switch (kind) {
    case Kind::etcd:
      program_ = etcd_program(folder, port_, peer_port_.emplace(), options);
      break;
    case Kind::postgres:
      program_ = postgres_program(folder, port_, options);
      connection_string_ = postgres_connection_string(folder, port_, options);
      break;
    case Kind::redis:
      program_ = redis_program(folder, port_, options);
      break;
  }
  program_.add(options.arguments);
  restart();
}

void LocalServer::check_installed() {
  find_etcd();
  find_postgres();
}

void LocalServer::stop() {
  if (!child_) return;
  child_->signal(program_.stop_signal);
  static_cast<void>(child_->await_exit(std::chrono::minutes{1}));
  kill();
}

void LocalServer::restart() {
  kill();
  if (kind_ == Kind::redis && exists(folder_ / "appendonlydir")) {
    start(redis_without_clients(program_));
    kill();
  }
  start(program_);
}

void LocalServer::start(const ServerProgram& program) {
  const Fd output = log_.open_for_run();
  // Nothing of the run before is left, but another process may have its ID by now.
  if (!program.pid_file.empty()) std::filesystem::remove(program.pid_file);
  std::array<char*, 1> environment{};  // The servers would take settings from it.
  child_.emplace(program.command, environment.data(), output, program.kill_signal);
  for (const Duration deadline = uptime() + program.start_time; is_running() && uptime() < deadline;
       std::this_thread::sleep_for(std::chrono::milliseconds{5})) {
    if (log_.text().find(program.ready_sign) != std::string::npos) return;
  }
  kill();
  throw Error{program.name + " did not start; " + log_.last_words()};
}

}  // namespace sakia::impl
