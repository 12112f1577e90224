// What this process may use of its machine. Every default for memory or cores derives from these.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

namespace sakia::impl {

struct CgroupLimits {
  std::uint64_t memory = std::numeric_limits<std::uint64_t>::max();
  std::size_t cores = std::numeric_limits<std::size_t>::max();  ///< The CPU quota, rounded up.
};

/// The tightest limits of a process's cgroups and of those above them, in version 1 or 2. It takes
/// the texts of the process's files `cgroup` and `mountinfo` in /proc.
CgroupLimits read_cgroup_limits(std::string_view cgroups, std::string_view mounts);

/// One of so many equal parts of the machine's memory, or of the cgroup's limit if that is less. It
/// is a multiple of the page size.
std::uint64_t share_of_memory(std::uint64_t parts);

/// The cores in the process's affinity, or the cgroup's quota if that is less. At least 1.
std::size_t usable_cores();

/// One for each four usable cores, rounded up, and at most `limits::shards`.
std::size_t default_shards();

}  // namespace sakia::impl
