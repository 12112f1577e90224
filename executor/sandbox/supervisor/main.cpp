// lib/sakia/sakia-sandbox. It starts a spec's program as the first process of new namespaces, and
// stays outside them as its supervisor.
#include "core/fd.hpp"
#include "core/file.hpp"
#include "core/subprocess.hpp"
#include "core/threads.hpp"
#include "core/units.hpp"
#include "executor/packet.hpp"
#include "executor/process_start.hpp"
#include "executor/processes.hpp"
#include "executor/sandbox/supervisor/files.hpp"
#include "executor/sandbox/supervisor/filter.hpp"
#include "executor/sandbox/supervisor/memory_watch.hpp"
#include "executor/sandbox/supervisor/network.hpp"

#include <boost/algorithm/hex.hpp>

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <optional>

namespace sakia::impl {
namespace {

/// The machine's root owns too much, and no limit on processes holds for it.
constexpr uid_t nobody = 65534;

bool is_machine_root() {
  struct stat status {};
  return ::stat("/proc/sys", &status) == 0 && status.st_uid == 0 && ::geteuid() == 0;
}

void set_in_proc(const std::string& path, const std::string& text) {
  const Fd file{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
  if (!file) throw_errno("cannot open " + path);
  write_all(file.get(), text, path);
}

void map_user(pid_t child, bool is_root) {
  const std::string folder = "/proc/" + std::to_string(child) + "/";
  // Root stays itself until it has made the mounts.
  const auto map_of = [&](uid_t own) {
    return (is_root ? "0 0 1\n" : "") + std::to_string(inner_user) + " " +
           std::to_string(is_root ? nobody : own) + " 1\n";
  };
  if (!is_root) set_in_proc(folder + "setgroups", "deny");
  set_in_proc(folder + "uid_map", map_of(::geteuid()));
  set_in_proc(folder + "gid_map", map_of(::getegid()));
  set_in_proc(folder + "oom_score_adj", "500");  // The kernel takes these before the server.
}

void set_limit(int resource, rlim_t most) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  limit.rlim_cur = limit.rlim_max = std::min(limit.rlim_max, most);
  if (::setrlimit(resource, &limit) != 0) throw_errno("cannot set a limit");
}

/// `supervisor` has a packet once the users are mapped, and closes if the supervisor dies.
[[noreturn]] void become_init(const SandboxSpec& spec, const Fd& supervisor, bool is_root) {
  if (!receive_packet(supervisor.get())) ::_exit(1);
  ::setsid();
  if (!spec.shares_network) raise_loopback();
  if (!spec.uplink.empty()) raise_uplink();
  constexpr std::string_view host = "sakia";
  if (::sethostname(host.data(), host.size()) != 0) throw_errno("cannot name the host");
  build_root(spec);
  if ((is_root && ::setgroups(0, nullptr) != 0) ||
      ::setresgid(inner_user, inner_user, inner_user) != 0 ||
      ::setresuid(inner_user, inner_user, inner_user) != 0) {
    throw_errno("cannot change the user");
  }
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);  // A change of user would clear it.
  if (!send_packet(supervisor.get(), {Packet::Kind::loaded})) ::_exit(1);

  constexpr rlim_t most_files = 16384;
  set_limit(RLIMIT_NPROC, spec.processes);
  set_limit(RLIMIT_NOFILE, most_files);
  set_limit(RLIMIT_CORE, 0);
  if (::chdir(spec.folder.c_str()) != 0) throw_errno("cannot enter " + spec.folder);
  filter_system_calls();
  // That ends its capabilities, since it is not root here.
  ::execve(spec.arguments.at(0).c_str(), pointers_to(spec.arguments).data(),
           pointers_to(spec.environment).data());
  throw_errno("cannot start " + spec.arguments[0]);
}

void tell(const SandboxSpec& spec, Packet::Kind kind, const std::string& text) {
  if (spec.is_app) {
    send_packet(launcher_socket_fd, {.kind = kind, .text = text});
  } else {
    std::fprintf(stderr, "%s%s\n", kind == Packet::Kind::over_limit ? "it " : "", text.c_str());
  }
}

/// Returns when the first process inside, its uplink or the node has gone.
void supervise_init(const SandboxSpec& spec, pid_t child, const Fd& process,
                    const std::optional<Uplink>& uplink) {
  MemoryWatch memory{"/proc/" + std::to_string(child) + "/root", spec.memory};
  std::array<pollfd, 3> ends{{{process.get(), POLLIN, 0},
                              {uplink ? uplink->process().get() : -1, POLLIN, 0},
                              {spec.is_app ? launcher_socket_fd : -1, POLLRDHUP, 0}}};
  const auto milliseconds = [&] {
    return static_cast<int>(memory.pause() / std::chrono::milliseconds{1});
  };
  while (::poll(ends.data(), ends.size(), milliseconds()) <= 0) {
    if (!memory.look()) continue;
    tell(
        spec, Packet::Kind::over_limit,
        "passed the limit of " + format_size(spec.memory) + " of memory (the app's limits.memory)");
    memory.kill_largest();
  }
}

int confine(const SandboxSpec& spec) {
  const bool is_root = is_machine_root();
  auto [ours, theirs] = make_socket_pair();
  const long namespaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS |
                          CLONE_NEWCGROUP | (spec.shares_network ? 0 : CLONE_NEWNET);
  const auto child = static_cast<pid_t>(::syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0));
  if (child < 0 && errno == EAGAIN) throw_start_failure("a process");
  if (child < 0) throw_errno("cannot make namespaces");
  (child == 0 ? ours : theirs) = Fd{};
  if (child == 0) become_init(spec, theirs, is_root);

  // Whoever ends the node by name must leave its executors time to drain.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  const Fd process = open_process(child);
  map_user(child, is_root);
  std::optional<Uplink> uplink;
  if (!spec.uplink.empty()) uplink.emplace(spec.uplink, child, is_root);
  send_packet(ours.get(), {Packet::Kind::spawn});
  if (receive_packet(ours.get())) {
    supervise_init(spec, child, process, uplink);
    kill_process(process);  // The kernel then ends all the others, before it reports this one.
  }
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

std::string spec_text() {
  std::string text;
  for (int number = 0;; ++number) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread
    const char* piece = std::getenv((spec_variable + std::to_string(number)).c_str());
    if (piece == nullptr) return text;
    text += piece;
  }
}

}  // namespace
}  // namespace sakia::impl

int main() {
  using namespace sakia::impl;
  const std::string text = spec_text();
  if (text.empty()) {
    std::fputs("This program is started by Sakia itself. Run `sakia` instead.\n", stderr);
    return 2;
  }
  SandboxSpec spec;
  try {
    spec = sakia::decode<SandboxSpec>(boost::algorithm::unhex(text));
    return confine(spec);
  } catch (const std::exception& error) {
    tell(spec, Packet::Kind::refused, error.what());
    return 1;
  }
}
