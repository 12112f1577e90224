#include "executor/watched_calls.hpp"

#include "executor/redirect.hpp"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace sakia::impl {

constinit WatchedCalls watched_calls;

namespace {

/// Stands in for one function. `Tag` is a type of its own for each, and `Note` gets its arguments.
template <class Tag, auto Note, class Signature>
struct Interposer;

template <class Tag, auto Note, class Result, class... Args>
struct Interposer<Tag, Note, Result(Args...)> {
  static inline void* original = nullptr;

  static Result call(Args... args) {
    Note(args...);
    return reinterpret_cast<Result (*)(Args...)>(original)(args...);
  }
};

template <class Signature, auto Note, int Tag>
Redirection noting(const char* name) {
  using Made = Interposer<std::integral_constant<int, Tag>, Note, Signature>;
  return {name, reinterpret_cast<void*>(&Made::call), &Made::original};
}

constexpr auto note_change = [](auto...) { watched_calls.changed_process = true; };
constexpr auto note_device = [](auto...) { watched_calls.used_random_device = true; };
constexpr auto note_bytes = [](auto...) { watched_calls.drew_random_bytes = true; };

constexpr auto note_path = [](const char* path, auto...) {
  const std::string_view name{path != nullptr ? path : ""};
  if (name == "/dev/urandom" || name == "/dev/random") note_device();
};

constexpr auto note_system_call = [](long number, auto...) {
  switch (number) {
#ifdef SYS_alarm
    case SYS_alarm:
#endif
    case SYS_chdir:
    case SYS_fchdir:
    case SYS_umask:
    case SYS_setitimer:
    case SYS_rt_sigprocmask:
      return note_change();
    case SYS_getrandom:
      return note_bytes();
    default:
      return;
  }
};

constexpr auto note_deletion = [](timer_t timer) {
  const std::lock_guard lock{watched_calls.timers_mutex};
  std::erase(*watched_calls.timers, timer);
};

void* original_timer_create = nullptr;

int create_noted_timer(clockid_t clock, sigevent* event, timer_t* timer) {
  const int result =
      reinterpret_cast<decltype(&create_noted_timer)>(original_timer_create)(clock, event, timer);
  const std::lock_guard lock{watched_calls.timers_mutex};
  if (result == 0) watched_calls.timers->push_back(*timer);
  return result;
}

}  // namespace

void watch_calls() {
  if (watched_calls.timers != nullptr) return;
  watched_calls.timers = new std::vector<timer_t>;  // Never freed: threads may outlive `exit`.
  using SetMask = int(int, const sigset_t*, sigset_t*);
  using SetTimer = int(timer_t, int, const itimerspec*, itimerspec*);
  using SystemCall = long(long, long, long, long, long, long, long);
  const std::array redirections{
      noting<int(const char*), note_change, __LINE__>("chdir"),
      noting<int(int), note_change, __LINE__>("fchdir"),
      noting<mode_t(mode_t), note_change, __LINE__>("umask"),
      noting<SetMask, note_change, __LINE__>("sigprocmask"),
      noting<SetMask, note_change, __LINE__>("pthread_sigmask"),
      noting<unsigned(unsigned), note_change, __LINE__>("alarm"),
      noting<useconds_t(useconds_t, useconds_t), note_change, __LINE__>("ualarm"),
      noting<int(int, const itimerval*, itimerval*), note_change, __LINE__>("setitimer"),
      noting<SetTimer, note_change, __LINE__>("timer_settime"),
      noting<int(timer_t), note_deletion, __LINE__>("timer_delete"),
      Redirection{"timer_create", reinterpret_cast<void*>(&create_noted_timer),
                  &original_timer_create},
      noting<SystemCall, note_system_call, __LINE__>("syscall"),
      noting<unsigned(void*), note_device, __LINE__>("_ZNSt13random_device9_M_getvalEv"),
      noting<int(const char*, int, mode_t), note_path, __LINE__>("open"),
      noting<std::FILE*(const char*, const char*), note_path, __LINE__>("fopen"),
      noting<ssize_t(void*, std::size_t, unsigned), note_bytes, __LINE__>("getrandom"),
      noting<int(void*, std::size_t), note_bytes, __LINE__>("getentropy"),
      noting<std::uint32_t(), note_bytes, __LINE__>("arc4random"),
      noting<void(void*, std::size_t), note_bytes, __LINE__>("arc4random_buf"),
  };
  watched_calls.is_watching = redirect_calls(redirections);
}

}  // namespace sakia::impl
