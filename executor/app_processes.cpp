#include "executor/app_processes.hpp"

#include <sakia/error.hpp>
#include "buckets/store/mapping.hpp"
#include "core/limits.hpp"
#include "core/log.hpp"
#include "core/paths.hpp"
#include "core/text.hpp"
#include "core/units.hpp"
#include "executor/check.hpp"
#include "executor/launcher.hpp"
#include "executor/processes.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

namespace sakia::impl {
namespace {

/// A copy that the launcher's fixed descriptors cannot overwrite.
Fd move_aside(const Fd& fd) {
  return checked_fd(::fcntl(fd.get(), F_DUPFD_CLOEXEC, launcher_setup_fd + 1),
                    "cannot start the app's processes");
}

Fd as_file(std::string_view bytes) {
  Fd file = make_shared_memory("sakia-setup", bytes.size());
  const Mapping mapping{file.get(), bytes.size(), Mapping::Access::write};
  std::memcpy(mapping.data(), bytes.data(), bytes.size());
  return file;
}

std::vector<std::string> environment_of(const AppSpec& app) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text{*entry};
    const std::string name{text.substr(0, text.find('='))};
    // The launcher sets the secrets that have a value.
    if (!app.env.contains(name) && std::ranges::count(app.secrets, name) == 0) {
      variables.emplace_back(text);
    }
  }
  for (const auto& [name, value] : app.env) variables.emplace_back(name).append("=").append(value);
  return variables;
}

/// Starts it in a session of its own, so that Ctrl-C reaches the node alone, and with its
/// output in `output`, or without one on standard error.
pid_t spawn_launcher(const Launch& launch, const Fd& socket, const Fd& setup, const Fd& output) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  if (output) ::posix_spawn_file_actions_adddup2(&files, output.get(), STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, socket.get(), launcher_socket_fd);
  ::posix_spawn_file_actions_adddup2(&files, setup.get(), launcher_setup_fd);
  ::posix_spawn_file_actions_addclosefrom_np(&files, launcher_setup_fd + 1);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  return spawn(launch.arguments, launch.environment, files, POSIX_SPAWN_SETSID);
}

}  // namespace

Launch plain_launch(const Plan& plan) {
  const bool in_own_program =
      std::ranges::any_of(plan.spec.functions, [](const auto& f) { return f.libraries.empty(); });
  return {{in_own_program ? "/proc/self/exe" : install_prefix() / "lib/sakia/sakia-launcher",
           launcher_argument},
          environment_of(plan.spec)};
}

AppProcesses::AppProcesses(const Launch& launch, const Setup& setup) : secrets_{setup.secrets} {
  auto [ours, theirs] = make_socket_pair();
  socket_ = std::move(ours);
  const Fd output =
      setup.logs_output ? output_.emplace(setup.app, secrets_).take_write_end() : Fd{};
  pid_ =
      spawn_launcher(launch, move_aside(theirs), move_aside(as_file(encode_setup(setup))), output);
  try {
    launcher_ = open_process(pid_);
  } catch (const Error&) {
    reap();
    throw;
  }
}

AppProcesses::~AppProcesses() { reap(); }

void AppProcesses::end() const { ::shutdown(socket_.get(), SHUT_RDWR); }

void AppProcesses::reap() const {
  end();
  TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
}

std::optional<Packet> AppProcesses::receive() const {
  std::optional<Packet> packet = receive_packet(socket());
  if (packet) packet->text = redact(secrets_, packet->text);
  return packet;
}

std::optional<std::string> AppProcesses::wait_until_loaded() const {
  std::optional<std::string> obstacle;
  // The launcher may name one, and then the zygote.
  for (int packets = 0;; ++packets) {
    pollfd answer{socket(), POLLIN, 0};
    constexpr int limit = limits::initialiser_time / std::chrono::milliseconds{1};
    if (TEMP_FAILURE_RETRY(::poll(&answer, 1, limit)) == 0) {
      throw UsageError{describe_slow_initialiser()};
    }
    const auto packet = receive();
    if (packet && packet->kind == Packet::Kind::loaded) return obstacle;
    if (!packet || packet->kind != Packet::Kind::unforkable || packets == 2) {
      throw UsageError{describe_loss(packet)};
    }
    if (!obstacle) obstacle = packet->text;
  }
}

std::shared_ptr<AppProcesses> start_app_processes(const Launch& launch, Setup& setup) {
  auto processes = std::make_shared<AppProcesses>(launch, setup);
  const auto obstacle = processes->wait_until_loaded();
  if (!obstacle) return processes;
  log_slower_starts(setup, *obstacle);
  processes.reset();  // First, so that its ports and locks are free.
  setup.forks_executors = false;
  processes = std::make_shared<AppProcesses>(launch, setup);
  processes->wait_until_loaded();
  return processes;
}

void log_slower_starts(const Setup& setup, const std::string& obstacle) {
  log(LogLevel::warn,
      "the executors of " + quote(setup.app) + " start more slowly: its initialiser or an import " +
          printable(obstacle) +
          ", so each executor initialises the code itself instead of being a fork",
      {.app = setup.app});
}

std::string describe_loss(const std::optional<Packet>& last) {
  if (last && last->kind == Packet::Kind::refused) return last->text;
  return "the process that loads and initialises the code " + (last ? last->text : "is gone");
}

std::string describe_slow_initialiser() {
  return "loading and initialising the code took more than " +
         format_duration(limits::initialiser_time);
}

void check_code(const Plan& plan) {
  Setup setup = make_setup(plan);
  setup.only_check = true;
  setup.use(secrets_from_environment(plan.spec.secrets));
  AppProcesses{plain_launch(plan), setup}.wait_until_loaded();
}

}  // namespace sakia::impl
