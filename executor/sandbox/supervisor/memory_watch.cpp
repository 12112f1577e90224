#include "executor/sandbox/supervisor/memory_watch.hpp"

#include "core/fd.hpp"
#include "core/limits.hpp"
#include "executor/processes.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <fstream>
#include <optional>

namespace sakia::impl {
namespace {

namespace fs = std::filesystem;

/// The sum of two lines such as "RssAnon: 12 kB". None if the file has neither.
std::optional<std::uint64_t> sum_in(const fs::path& file, std::string_view one,
                                    std::string_view other) {
  std::optional<std::uint64_t> sum;
  std::ifstream lines{file};
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with(one) && !line.starts_with(other)) continue;
    sum = sum.value_or(0) + std::stoull(line.substr(line.find(':') + 1)) * limits::kib;
  }
  return sum;
}

template <class Visit>
void for_entries(const fs::path& folder, Visit visit) {
  std::error_code gone;
  for (fs::directory_iterator entry{folder, gone}, end; entry != end; entry.increment(gone)) {
    if (!visit(entry->path())) return;
  }
}

}  // namespace

void MemoryWatch::list_processes() {
  processes_.clear();
  for_entries(root_ / "proc", [this](const fs::path& folder) {
    const std::string pid = folder.filename();
    if (pid.find_first_not_of("0123456789") != std::string::npos) return true;
    // A first thread that has ended tells nothing.
    for_entries(folder / "task", [&](const fs::path& thread) {
      const auto bytes = sum_in(thread / "status", "RssAnon:", "VmSwap:");
      if (bytes) processes_.push_back({thread, pid, *bytes});
      return !bytes;
    });
    return true;
  });
}

std::uint64_t MemoryWatch::total() const {
  std::uint64_t bytes = in_files_;
  for (const Process& process : processes_) bytes += process.bytes;
  return bytes;
}

bool MemoryWatch::look() {
  in_files_ = 0;
  for (const char* folder : {"tmp", "dev/shm"}) {
    struct statvfs status {};
    if (::statvfs((root_ / folder).c_str(), &status) != 0 ||
        status.f_blocks * status.f_frsize > limit_) {
      continue;  // It has ended, or the operator has put a folder of the machine there.
    }
    in_files_ += (status.f_blocks - status.f_bfree) * status.f_frsize;
  }
  list_processes();
  if (total() <= limit_) return false;
  // That has counted a snapshot's pages in each fork. This does not, and is slow.
  for (Process& process : processes_) {
    auto bytes = sum_in(process.folder / "smaps_rollup", "Pss_Anon:", "SwapPss:");
    if (!bytes) bytes = sum_in(process.folder / "status", "RssAnon:", "VmSwap:");
    process.bytes = bytes.value_or(0);
  }
  return total() > limit_ && !processes_.empty();
}

void MemoryWatch::kill_largest() const {
  const Process& largest = *std::ranges::max_element(processes_, {}, &Process::bytes);
  kill_process(Fd{::open((root_ / "proc" / largest.pid).c_str(), O_RDONLY | O_CLOEXEC)});
}

Duration MemoryWatch::pause() const {
  using namespace std::chrono_literals;
  constexpr std::uint64_t bytes_per_nanosecond = 4;
  const Duration to_fill{(limit_ - std::min(total(), limit_)) / bytes_per_nanosecond};
  return std::clamp<Duration>(to_fill, 25ms, 2s);
}

}  // namespace sakia::impl
