#include "core/machine.hpp"

#include "core/fd.hpp"
#include "core/limits.hpp"
#include "core/text.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>

namespace sakia::impl {
namespace {

/// Empty if it cannot be read. Most are absent, and an exception would slow every start.
std::string read_kernel_file(const std::string& path) {
  const Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  std::string text;
  std::array<char, 4096> part;  // NOLINT(*-member-init): `read` fills it
  for (ssize_t size = 0; file && (size = ::read(file.get(), part.data(), part.size())) > 0;) {
    text.append(part.data(), size);
  }
  return text;
}

/// None for "max", "-1" and "".
std::optional<std::uint64_t> limit_in(std::string_view text) {
  std::uint64_t limit = 0;
  std::from_chars(text.data(), text.data() + text.size(), limit);
  return limit > 0 ? std::optional{limit} : std::nullopt;
}

bool lists_controller(std::string_view list, std::string_view name) {
  while (!list.empty()) {
    if (take_until(list, ',') == name) return true;
  }
  return false;
}

/// mountinfo writes a blank as \040.
std::string unescape_mount_path(std::string_view field) {
  std::string path;
  for (std::size_t at = 0; at < field.size(); ++at) {
    int code = static_cast<unsigned char>(field[at]);
    if (code == '\\' && at + 3 < field.size()) {
      std::from_chars(&field[at + 1], &field[at + 1] + 3, code, 8);
      at += 3;
    }
    path += static_cast<char>(code);
  }
  return path;
}

/// The process's cgroup for a controller of version 1, or with "" for version 2.
std::optional<std::string_view> own_cgroup(std::string_view cgroups, std::string_view controller) {
  while (!cgroups.empty()) {
    std::string_view line = take_until(cgroups, '\n');
    take_until(line, ':');
    const std::string_view list = take_until(line, ':');
    if (controller.empty() ? list.empty() : lists_controller(list, controller)) return line;
  }
  return std::nullopt;
}

void tighten_memory(CgroupLimits& limits, std::string_view text) {
  limits.memory = std::min(limits.memory, limit_in(text).value_or(limits.memory));
}

void tighten_cores(CgroupLimits& limits, std::string_view quota, std::string_view period) {
  const auto time = limit_in(quota);
  const auto each = limit_in(period);
  if (time && each) limits.cores = std::min<std::size_t>(limits.cores, (*time + *each - 1) / *each);
}

void tighten_by_cgroup(CgroupLimits& limits, const std::string& folder,
                       std::string_view controller) {
  const auto read = [&](const char* name) { return read_kernel_file(folder + "/" + name); };
  if (controller == "memory") return tighten_memory(limits, read("memory.limit_in_bytes"));
  if (controller == "cpu") {
    return tighten_cores(limits, read("cpu.cfs_quota_us"), read("cpu.cfs_period_us"));
  }
  tighten_memory(limits, read("memory.max"));
  tighten_memory(limits, read("memory.high"));
  const std::string both = read("cpu.max");
  std::string_view period = both;
  const std::string_view quota = take_until(period, ' ');
  tighten_cores(limits, quota, period);
}

/// `point` shows the cgroup `root` and those below it.
void tighten_by_mount(CgroupLimits& limits, std::string root, const std::string& point,
                      std::string_view own, std::string_view controller) {
  if (root == "/") root.clear();
  if (own == "/") own = "";
  if (!(std::string{own} + "/").starts_with(root + "/")) return;
  own.remove_prefix(root.size());
  if (own.empty() && controller == "memory") {
    // A container sees no cgroup above its own, but version 1 sums up their limits.
    constexpr std::string_view name = "hierarchical_memory_limit ";
    const std::string stat = read_kernel_file(point + "/memory.stat");
    if (const auto at = stat.find(name); at != std::string::npos) {
      tighten_memory(limits, std::string_view{stat}.substr(at + name.size()));
    }
  }
  for (; !own.empty(); own = own.substr(0, own.rfind('/'))) {
    tighten_by_cgroup(limits, point + std::string{own}, controller);
  }
  tighten_by_cgroup(limits, point, controller);
}

const CgroupLimits& own_cgroup_limits() {
  static const CgroupLimits limits = read_cgroup_limits(read_kernel_file("/proc/self/cgroup"),
                                                        read_kernel_file("/proc/self/mountinfo"));
  return limits;
}

}  // namespace

CgroupLimits read_cgroup_limits(std::string_view cgroups, std::string_view mounts) {
  CgroupLimits limits;
  while (!mounts.empty()) {
    std::string_view line = take_until(mounts, '\n');
    const std::size_t type_at = line.find(" - cgroup");
    if (type_at == std::string_view::npos) continue;
    const bool is_version_2 = line.substr(type_at).starts_with(" - cgroup2 ");
    const std::string_view options = line.substr(line.rfind(' ') + 1);
    for (int field = 0; field < 3; ++field) take_until(line, ' ');
    const std::string root = unescape_mount_path(take_until(line, ' '));
    const std::string point = unescape_mount_path(take_until(line, ' '));
    for (const std::string_view controller : {"", "memory", "cpu"}) {
      if (is_version_2 ? !controller.empty() : !lists_controller(options, controller)) continue;
      if (const auto own = own_cgroup(cgroups, controller)) {
        tighten_by_mount(limits, root, point, *own, controller);
      }
    }
  }
  return limits;
}

std::uint64_t share_of_memory(std::uint64_t parts) {
  const std::uint64_t page = ::getpagesize();
  const std::uint64_t installed = ::sysconf(_SC_PHYS_PAGES);
  return std::min(installed, own_cgroup_limits().memory / page) / parts * page;
}

std::size_t usable_cores() {
  cpu_set_t allowed;
  const bool is_known = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const long cores = is_known ? CPU_COUNT(&allowed) : ::sysconf(_SC_NPROCESSORS_ONLN);
  return std::min<std::size_t>(std::max(cores, 1L), own_cgroup_limits().cores);
}

std::size_t default_shards() {
  constexpr std::size_t cores_per_shard = 4;
  return std::min((usable_cores() + cores_per_shard - 1) / cores_per_shard, limits::shards);
}

}  // namespace sakia::impl
