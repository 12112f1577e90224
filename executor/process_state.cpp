#include "executor/process_state.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

namespace sakia::impl {

std::vector<int> idle_interval_timers() {
  std::vector<int> idle;
  for (const auto which : {ITIMER_REAL, ITIMER_VIRTUAL, ITIMER_PROF}) {
    itimerval timer{};
    ::getitimer(which, &timer);
    if (!timerisset(&timer.it_value) && !timerisset(&timer.it_interval)) idle.push_back(which);
  }
  return idle;
}

ProcessState::ProcessState()
    : folder_{checked_fd(::open(".", O_PATH | O_CLOEXEC), "cannot keep the working folder")},
      umask_{::umask(S_IRWXG | S_IRWXO)},
      idle_timers_{idle_interval_timers()} {
  ::umask(umask_);
  ::pthread_sigmask(SIG_SETMASK, nullptr, &mask_);
  watch_calls();
  const std::lock_guard lock{watched_calls.timers_mutex};
  watched_calls.timers->clear();
  watched_calls.changed_process = false;
}

void ProcessState::undo_changes() {
  const itimerval off{};
  for (const int which : idle_timers_)
    ::setitimer(static_cast<__itimer_which>(which), &off, nullptr);
  {
    // They are stopped and not deleted, since a global may hold one for later calls.
    const std::lock_guard lock{watched_calls.timers_mutex};
    const itimerspec stopped{};
    for (const timer_t timer : *watched_calls.timers) ::timer_settime(timer, 0, &stopped, nullptr);
  }

  // Signals that the function has kept waiting would strike as soon as they are unblocked.
  sigset_t waiting;
  ::sigpending(&waiting);
  for (int signal = 1; ::sigisemptyset(&waiting) == 0 && signal < NSIG; ++signal) {
    if (::sigismember(&mask_, signal) == 1) ::sigdelset(&waiting, signal);
  }
  const timespec at_once{};
  while (::sigisemptyset(&waiting) == 0 && ::sigtimedwait(&waiting, nullptr, &at_once) > 0) {
  }
  ::pthread_sigmask(SIG_SETMASK, &mask_, nullptr);

  ::umask(umask_);
  if (::fchdir(folder_.get()) != 0) throw_errno("cannot return to the working folder");
  watched_calls.changed_process = false;
}

}  // namespace sakia::impl
