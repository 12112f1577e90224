// Looking after child processes.
#pragma once

#include "core/fd.hpp"

#include <sys/types.h>
#include <sakia/time.hpp>

#include <functional>
#include <string>
#include <vector>

namespace sakia::impl {

/// A descriptor that names the process for good, and is readable once it has ended.
Fd open_process(pid_t pid);
void kill_process(const Fd& process);
/// Whether a read would not block. For a pidfd, whether the process has ended.
bool is_readable(int fd);

/// What that process, its threads and its descendants have used of the cores. Zero if it is gone.
Duration cpu_time_of(const Fd& process);

/// Forks a child that dies with this process. Returns 0 in the child, and -1 on failure.
pid_t fork_bound();

/// From now on `is_forked_child` is true in each fork that `fork_bound` has not made.
void watch_forks();
/// Whether this is a process that the app's code has forked. It must never act as its parent.
bool is_forked_child();
/// Ends such a process when it leaves the app's code. It prints a `failure`, unless that is empty.
[[noreturn]] void end_forked_child(const std::string& failure);

/// The children of this process's main thread, orphans that it adopted included.
std::vector<pid_t> children();

/// Kills and reaps the children that `doomed` picks. In a subreaper that goes on with theirs.
void kill_children(const std::function<bool(pid_t)>& doomed);

/// A `waitpid` status in words, such as "crashed with SIGSEGV" and "exited with status 3".
std::string describe_end(int status);

}  // namespace sakia::impl
