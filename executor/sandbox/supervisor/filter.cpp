#include "executor/sandbox/supervisor/filter.hpp"

#include <sakia/error.hpp>
#include "core/text.hpp"

#include <linux/netlink.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <initializer_list>
#include <memory>
#include <system_error>

namespace sakia::impl {
namespace {

// All others fail as if the kernel lacked them, which libraries expect of new ones. Among those are
// the calls that make memory which no process counts: memfd_create and System V's.
constexpr std::string_view allowed_calls =
    // Files.
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync "
    "fgetxattr flistxattr flock fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 "
    "getxattr ioctl lchown lgetxattr link linkat listxattr llistxattr lseek lstat mkdir mkdirat "
    "mknod mknodat newfstatat open openat pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev "
    "pwritev2 read readahead readlink readlinkat readv rename renameat renameat2 rmdir sendfile "
    "stat statfs statx symlink symlinkat truncate umask unlink unlinkat utime utimensat utimes "
    "write writev "
    // Memory.
    "brk get_mempolicy madvise membarrier mincore mprotect mremap msync munmap pkey_alloc "
    "pkey_free pkey_mprotect "
    // Processes and threads.
    "arch_prctl capget execve execveat exit exit_group fork futex get_robust_list getcpu getegid "
    "geteuid getgid getgroups getpgid getpgrp getpid getppid getpriority getrandom getresgid "
    "getresuid getrlimit getrusage getsid gettid getuid pidfd_open prctl prlimit64 rseq "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getparam "
    "sched_getscheduler sched_setaffinity sched_yield set_robust_list set_tid_address setgid "
    "setpgid setpriority setresgid setresuid setrlimit setsid setuid sysinfo times uname vfork "
    "wait4 waitid "
    // Signals and time.
    "alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday kill nanosleep pause "
    "pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait setitimer sigaltstack signalfd signalfd4 tgkill "
    "time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create "
    "timerfd_gettime timerfd_settime tkill "
    // Waiting, and `OutputWatch`.
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "io_getevents io_setup io_submit poll ppoll pselect6 select "
    // Sockets.
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown";

constexpr scmp_datum_t new_namespaces = CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET |
                                        CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER | CLONE_NEWUTS;

void check_filter(int result) {
  if (result == 0) return;
  throw Error{"cannot filter system calls: " + std::generic_category().message(-result)};
}

}  // namespace

void filter_system_calls() {
  const std::unique_ptr<void, void (*)(void*)> filter{::seccomp_init(SCMP_ACT_ERRNO(ENOSYS)),
                                                      ::seccomp_release};
  if (!filter) check_filter(-ENOMEM);
  const auto allow = [&](int call, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    check_filter(::seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, call, conditions.size(),
                                          conditions.begin()));
  };
  for (std::string_view rest = allowed_calls; !rest.empty();) {
    // Some are of other processors.
    const int call = ::seccomp_syscall_resolve_name(std::string{take_until(rest, ' ')}.c_str());
    if (call >= 0) allow(call);
  }
  allow(SCMP_SYS(clone), {{0, SCMP_CMP_MASKED_EQ, new_namespaces, 0}});
  for (const scmp_datum_t family : {AF_UNIX, AF_INET, AF_INET6}) {
    allow(SCMP_SYS(socket), {{0, SCMP_CMP_EQ, family}});
  }
  allow(SCMP_SYS(socket), {{0, SCMP_CMP_EQ, AF_NETLINK}, {2, SCMP_CMP_EQ, NETLINK_ROUTE}});
  allow(SCMP_SYS(socketpair), {{0, SCMP_CMP_EQ, AF_UNIX}});
  // Memory that is both shared and anonymous is not counted either, so it comes in single pages.
  for (const scmp_datum_t flag : {MAP_SHARED, MAP_ANONYMOUS}) {
    allow(SCMP_SYS(mmap), {{3, SCMP_CMP_MASKED_EQ, flag, 0}});
  }
  allow(SCMP_SYS(mmap), {{1, SCMP_CMP_LE, static_cast<scmp_datum_t>(::getpagesize())}});
  check_filter(::seccomp_load(filter.get()));
}

}  // namespace sakia::impl
