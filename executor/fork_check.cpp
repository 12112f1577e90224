#include "executor/fork_check.hpp"

#include "executor/process_start.hpp"
#include "executor/process_state.hpp"
#include "executor/processes.hpp"
#include "executor/watched_calls.hpp"

#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <thread>

namespace sakia::impl {
namespace {

std::size_t count_threads() {
  struct stat folder {};
  return ::stat("/proc/self/task", &folder) == 0 ? folder.st_nlink - 2 : 1;
}

/// Forks share its position and its locks, or its other end.
std::optional<std::string> find_open_file() {
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd", gone}) {
    if (std::stoi(entry.path().filename()) <= launcher_setup_fd) continue;
    const std::string target = std::filesystem::read_symlink(entry, gone);
    const bool is_this_listing = target.starts_with("/proc/") && target.ends_with("/fd");
    if (!gone && !is_this_listing && target != "/dev/null") return target;
  }
  return std::nullopt;
}

bool has_shared_memory() {
  std::ifstream mappings{"/proc/self/maps"};
  for (std::string line; std::getline(mappings, line);) {
    const std::string_view rights = std::string_view{line}.substr(line.find(' ') + 1, 4);
    if (rights[1] == 'w' && rights[3] == 's') return true;
  }
  return false;
}

bool has_timers() {
  constexpr std::size_t interval_timers = 3;
  const std::lock_guard lock{watched_calls.timers_mutex};
  return !watched_calls.timers->empty() || idle_interval_timers().size() < interval_timers;
}

}  // namespace

ForkCheck::ForkCheck() : threads_{count_threads()} { watch_calls(); }

bool ForkCheck::has_lasting_threads() const {
  if (count_threads() <= threads_) return false;
  // A library that is made for forks, such as OpenBLAS, ends its threads at one, and starts them
  // again when it needs them.
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  if (child > 0) TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  // A thread that has been joined is still counted for a moment.
  constexpr int patience_ms = 100;
  for (int waited = 0; count_threads() > threads_; ++waited) {
    if (waited == patience_ms) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return false;
}

std::optional<std::string> ForkCheck::find_obstacle() const {
  if (!children().empty()) return "leaves a child process";
  if (const auto file = find_open_file()) {
    if (file->starts_with("socket:")) return "leaves a socket open";
    if (file->starts_with("pipe:")) return "leaves a pipe open";
    return "leaves " + *file + " open";
  }
  if (has_shared_memory()) return "leaves memory that is mapped as shared";
  if (has_timers()) return "leaves a timer";
  if (watched_calls.used_random_device) return "takes random numbers from the system";
  if (has_lasting_threads()) return "leaves threads";
  return std::nullopt;
}

}  // namespace sakia::impl
